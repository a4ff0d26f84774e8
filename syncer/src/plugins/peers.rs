//! The plugin port gives out credentials, and vcluster's protocol has no authentication. So only
//! the syncer's own user gets in, who could read its keys anyway.

use std::io;

use tokio::net::TcpStream;

pub(super) fn is_own_user(connection: &TcpStream) -> bool {
    let refusal = match users(connection) {
        Ok(Users { ours, theirs }) if ours == theirs => return true,
        Ok(Users { ours, theirs }) => {
            format!("it runs as the user {theirs}, and the syncer as {ours}")
        }
        Err(error) => format!("its user is unknown: {error}"),
    };
    tracing::warn!("refused a connection to the plugin port: {refusal}");
    false
}

/// The user IDs at both ends of a connection.
struct Users {
    ours: u32,
    theirs: u32,
}

/// Finds the other end among the kernel's sockets, which works because it is on loopback.
#[cfg(target_os = "linux")]
fn users(connection: &TcpStream) -> io::Result<Users> {
    use procfs::{net::TcpState, process::Process};

    let plain = |address: std::net::SocketAddr| (address.ip().to_canonical(), address.port());
    let their_end = plain(connection.peer_addr()?);
    let our_end = plain(connection.local_addr()?);
    let process = Process::myself().map_err(io::Error::other)?;

    // A kernel without IPv6 has no second table.
    let sockets = [
        process.tcp().map_err(io::Error::other)?,
        process.tcp6().unwrap_or_default(),
    ]
    .concat();

    // A socket that was closed reads as root's.
    let theirs = sockets.iter().find(|socket| {
        plain(socket.local_address) == their_end
            && plain(socket.remote_address) == our_end
            && socket.state == TcpState::Established
    });

    let theirs = theirs.ok_or_else(|| io::Error::other("it has closed the connection"))?;
    Ok(Users {
        ours: process.status().map_err(io::Error::other)?.euid,
        theirs: theirs.uid,
    })
}

#[cfg(not(target_os = "linux"))]
fn users(_: &TcpStream) -> io::Result<Users> {
    Err(io::Error::other("only Linux tells"))
}
