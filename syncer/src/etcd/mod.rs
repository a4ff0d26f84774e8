//! As much of an etcd client as the syncer's notes and snapshots need: four unary calls.
//!
//! The crate `etcd-client` (0.21) does not fit. Its build script compiles etcd's `.proto` files
//! with `protoc`, and no feature avoids that, so everybody who builds or embeds the syncer would
//! need that program.

mod connection;
mod messages;

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use http::uri::PathAndQuery;
use kubeveil_control_plane::EtcdAccess;
use kubeveil_plugin::protocol::explain;
use prost::Message;
use tokio::time::{sleep, timeout};
use tonic::{Code, Request, Status, client::Grpc, transport::Channel};
use tonic_prost::ProstCodec;

pub(crate) use self::messages::{Compare, KeyValue, Put};
use self::messages::{Grant, Granted, Operation, Range, Ranged, Transacted, Transaction};
use crate::Error;

const CALL_LIMIT: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_millis(250);
const PAGE_SIZE: i64 = 200;
/// A page of the largest values that etcd takes by default.
const MESSAGE_LIMIT: usize = 320 << 20;
const BY_MOD_REVISION: i32 = 2;

/// A call that one member cannot answer goes to the next.
#[derive(Clone)]
pub(crate) struct Etcd {
    members: Arc<[(String, Channel)]>,
    current: Arc<AtomicUsize>,
}

impl Etcd {
    /// Checks the files, and connects later.
    pub(crate) fn new(access: &EtcdAccess) -> Result<Self, Error> {
        connection::tls(access)?;
        let member = |server: &String| Ok((server.clone(), connection::channel(server, access)?));
        let members = access
            .servers
            .iter()
            .map(member)
            .collect::<Result<_, Error>>()?;
        Ok(Self {
            members,
            current: Arc::default(),
        })
    }

    pub(crate) async fn get(&self, key: &str) -> Result<Option<KeyValue>, Error> {
        let mut found = self.range(only(key)).await?;
        Ok(found.entries.pop())
    }

    /// Reads all keys below `folder`, as they are at the time of the first page.
    pub(crate) fn pages(&self, folder: &str) -> Pages<'_> {
        Pages {
            etcd: self,
            rest: Some(Range {
                limit: PAGE_SIZE,
                ..below(folder)
            }),
        }
    }

    /// Writes all of `puts`, or none if the condition does not hold.
    pub(crate) async fn put(
        &self,
        condition: Option<Compare>,
        puts: Vec<Put>,
    ) -> Result<bool, Error> {
        let operations = puts
            .into_iter()
            .map(|put| Operation { put: Some(put) })
            .collect();
        let transaction = Transaction {
            conditions: condition.into_iter().collect(),
            operations,
        };
        self.call("/etcdserverpb.KV/Txn", transaction)
            .await
            .map(|answer: Transacted| answer.succeeded)
    }

    pub(crate) async fn delete(&self, key: &str) -> Result<(), Error> {
        self.call("/etcdserverpb.KV/DeleteRange", only(key)).await
    }

    pub(crate) async fn delete_below(&self, folder: &str) -> Result<(), Error> {
        self.call("/etcdserverpb.KV/DeleteRange", below(folder))
            .await
    }

    /// A new lease, whose keys etcd deletes after `lifetime`.
    pub(crate) async fn lease(&self, lifetime: Duration) -> Result<i64, Error> {
        let grant = Grant {
            seconds: lifetime.as_secs().try_into().unwrap_or(i64::MAX),
        };
        self.call("/etcdserverpb.Lease/LeaseGrant", grant)
            .await
            .map(|lease: Granted| lease.id)
    }

    async fn range(&self, range: Range) -> Result<Ranged, Error> {
        self.call("/etcdserverpb.KV/Range", range).await
    }

    /// Tries each member twice, starting with the one that answered last.
    async fn call<Q, A>(&self, method: &'static str, question: Q) -> Result<A, Error>
    where
        Q: Message + Clone + 'static,
        A: Message + Default + 'static,
    {
        let first = self.current.load(Ordering::Relaxed);
        let members = self.members.iter().enumerate().cycle().skip(first);
        let mut failure = CallFailure::default();
        for (index, (server, channel)) in members.take(2 * self.members.len()) {
            let status = match call_member(channel, method, question.clone()).await {
                Ok(answer) => {
                    self.current.store(index, Ordering::Relaxed);
                    return Ok(answer);
                }
                Err(status) => status,
            };

            let code = status.code();
            failure.add(server, status);
            // Every member would refuse such a call alike.
            if matches!(
                code,
                Code::InvalidArgument | Code::OutOfRange | Code::PermissionDenied
            ) {
                break;
            }
            sleep(RETRY_PAUSE).await;
        }
        Err(Error::failed("use etcd", failure))
    }
}

/// Why no member has answered a call.
#[derive(Debug, Default, thiserror::Error)]
#[error("{}", .causes.join("; "))]
struct CallFailure {
    /// What went wrong with each member, without repeats.
    causes: Vec<String>,
    #[source]
    last: Option<Status>,
}

impl CallFailure {
    fn add(&mut self, server: &str, status: Status) {
        let cause = format!("{server}: {}", explain(&status));
        if !self.causes.contains(&cause) {
            self.causes.push(cause);
        }
        self.last = Some(status);
    }
}

async fn call_member<Q, A>(
    channel: &Channel,
    method: &'static str,
    question: Q,
) -> Result<A, Status>
where
    Q: Message + 'static,
    A: Message + Default + 'static,
{
    let call = async {
        let mut grpc = Grpc::new(channel.clone()).max_decoding_message_size(MESSAGE_LIMIT);
        grpc.ready()
            .await
            .map_err(|error| Status::unavailable(error.to_string()))?;
        let path = PathAndQuery::from_static(method);
        grpc.unary(Request::new(question), path, ProstCodec::<Q, A>::default())
            .await
    };

    match timeout(CALL_LIMIT, call).await {
        Ok(answer) => Ok(answer?.into_inner()),
        Err(_) => Err(Status::deadline_exceeded(format!(
            "no answer in {CALL_LIMIT:?}"
        ))),
    }
}

/// The keys below a folder, in pages that all show one revision.
pub(crate) struct Pages<'a> {
    etcd: &'a Etcd,
    rest: Option<Range>,
}

impl Pages<'_> {
    /// Empty after the last one.
    pub(crate) async fn next(&mut self) -> Result<Vec<KeyValue>, Error> {
        let Some(mut range) = self.rest.take() else {
            return Ok(Vec::new());
        };
        let Ranged {
            header,
            entries,
            more,
        } = self.etcd.range(range.clone()).await?;
        if range.revision == 0 {
            range.revision = header.unwrap_or_default().revision;
        }

        let last = entries.last().filter(|_| more);
        self.rest = last.map(|last| Range {
            key: [&last.key[..], b"\0"].concat(),
            ..range
        });
        Ok(entries)
    }
}

impl Put {
    pub(crate) fn new(key: String, value: &str) -> Self {
        Self {
            key: key.into(),
            value: value.into(),
            lease: 0,
        }
    }
}

impl Compare {
    /// `key` is still as it was read, or still missing.
    pub(crate) fn unchanged(key: &str, read: Option<&KeyValue>) -> Self {
        Self::last_changed_at(key, read.map_or(0, |entry| entry.mod_revision))
    }

    pub(crate) fn last_changed_at(key: &str, revision: i64) -> Self {
        Self {
            target: BY_MOD_REVISION,
            key: key.into(),
            mod_revision: Some(revision),
            end: Vec::new(),
        }
    }

    pub(crate) fn nothing_below(folder: &str) -> Self {
        let Range { key, end, .. } = below(folder);
        Self {
            target: BY_MOD_REVISION,
            key,
            mod_revision: Some(0),
            end,
        }
    }
}

fn below(folder: &str) -> Range {
    // `0` is the byte after `/`.
    Range {
        key: format!("{folder}/").into(),
        end: format!("{folder}0").into(),
        ..Range::default()
    }
}

fn only(key: &str) -> Range {
    Range {
        key: key.into(),
        ..Range::default()
    }
}
