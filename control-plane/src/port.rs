//! Loopback ports that no other control plane on the machine will pick.

use std::{
    io,
    net::{Ipv4Addr, TcpListener, UdpSocket},
    ops::Range,
};

use crate::{Error, error::Doing};

/// Below the ports that the kernel gives to outgoing connections, and below the NodePorts.
const RANGE: Range<u16> = 20000..30000;
const ATTEMPTS: usize = 200;

/// A free loopback TCP port for another process to listen on.
///
/// While this value lives, no other `Port` on the machine has the same number: it holds the UDP
/// port as a lock.
#[derive(Debug)]
pub struct Port {
    number: u16,
    _lock: UdpSocket,
}

impl Port {
    /// Picks a port.
    pub fn reserve() -> Result<Self, Error> {
        for _ in 0..ATTEMPTS {
            if let Ok(port) = Self::exactly(fastrand::u16(RANGE)) {
                return Ok(port);
            }
        }
        // The last attempt is the one whose error is reported.
        Self::exactly(fastrand::u16(RANGE))
    }

    /// The port's number.
    pub fn number(&self) -> u16 {
        self.number
    }

    /// Takes this very port, if it is free.
    pub fn exactly(number: u16) -> Result<Self, Error> {
        let bind = || -> io::Result<Self> {
            let lock = UdpSocket::bind((Ipv4Addr::LOCALHOST, number))?;
            let number = lock.local_addr()?.port();
            // Only a trial: the listener closes at once, so that the other process can bind.
            TcpListener::bind((Ipv4Addr::LOCALHOST, number))?;
            Ok(Self {
                number,
                _lock: lock,
            })
        };
        bind().doing(|| format!("listen on 127.0.0.1:{number}"))
    }
}
