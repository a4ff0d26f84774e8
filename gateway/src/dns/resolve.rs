//! The answer to one query of a tenant.

use anyhow::{Result, bail};
use hickory_proto::op::{Edns, Message, OpCode, Query, ResponseCode};
use hickory_proto::rr::{DNSClass, Name, RData, Record, RecordType};

use super::names::Zone;
use super::{Forwarder, upstream};
use crate::directory::TenantEntry;

const MAX_ALIASES: usize = 8;

/// An answer to `query` that has no records.
pub(super) fn reply(query: &Message, code: ResponseCode) -> Message {
    let mut reply = Message::error_msg(query.metadata.id, query.metadata.op_code, code);
    reply.queries = query.queries.iter().take(1).cloned().collect();
    reply.metadata.recursion_desired = query.metadata.recursion_desired;
    reply.metadata.recursion_available = true;
    reply.edns = query
        .edns
        .as_ref()
        .map(|_| Edns::new().set_max_payload(upstream::MAX_DATAGRAM).clone());
    reply
}

impl Forwarder {
    pub(super) async fn resolve(&self, tenant: &TenantEntry, query: &Message) -> Message {
        let ([question], OpCode::Query) = (&query.queries[..], query.metadata.op_code) else {
            return reply(query, ResponseCode::NotImp);
        };
        if question.query_class != DNSClass::IN
            || matches!(question.query_type, RecordType::AXFR | RecordType::IXFR)
        {
            return reply(query, ResponseCode::Refused);
        }

        let config = self.config.borrow().clone();
        let zone = Zone {
            domain: &self.domain,
            api_service: &self.api_service,
            shared: &config.dns.shared_services,
            names: &*tenant.names,
            has_namespace: &|namespace| self.directory.namespace(namespace).is_some(),
        };

        let mut answer = reply(query, ResponseCode::NoError);
        match self.fill(&zone, question, &mut answer).await {
            Ok(()) => answer,
            Err(error) => {
                tracing::debug!(
                    tenant = tenant.name.as_str(),
                    "cannot resolve a name: {error:#}"
                );
                reply(query, ResponseCode::ServFail)
            }
        }
    }

    /// An ExternalName holds a name as its tenant wrote it. The host would follow that among its
    /// own names, so an alias that leads into the cluster's domain is followed here.
    async fn fill(&self, zone: &Zone<'_>, question: &Query, answer: &mut Message) -> Result<()> {
        let mut name = question.name.clone();
        let kind = question.query_type;
        'question: while answer.answers.len() <= MAX_ALIASES {
            let Some(mut on_host) = zone.to_host(&name) else {
                answer.metadata.response_code = ResponseCode::NXDomain;
                return Ok(());
            };

            let found = self.ask(zone, &on_host, kind).await?;
            while let Some((alias, target)) =
                alias_of(&found, &on_host).filter(|_| kind != RecordType::CNAME)
            {
                answer
                    .answers
                    .push(Record::from_rdata(name, alias.ttl, alias.data.clone()));
                name = target.clone();
                on_host = target.clone();
                if zone.is_inside(target) || answer.answers.len() > MAX_ALIASES {
                    continue 'question;
                }
            }

            finish(zone, &name, &on_host, found, answer);
            return Ok(());
        }
        bail!("more than {MAX_ALIASES} aliases follow each other")
    }

    /// CoreDNS leaves an alias out of its answer if the target is in its zone and does not exist.
    /// So after an empty answer for a Service, the CNAME is asked for by itself.
    async fn ask(&self, zone: &Zone<'_>, name: &Name, kind: RecordType) -> Result<Message> {
        let mut found = upstream::ask(self.upstream, Query::query(name.clone(), kind)).await?;
        let is_empty =
            found.answers.is_empty() && found.metadata.response_code == ResponseCode::NoError;
        if is_empty && kind.is_ip_addr() && zone.is_service(name) {
            let alias = Query::query(name.clone(), RecordType::CNAME);
            found.answers = upstream::ask(self.upstream, alias).await?.answers;
        }
        Ok(found)
    }
}

/// Completes `answer` with what was `found` at the end of its aliases: the name `on_host`, which
/// the tenant knows as `name`.
fn finish(zone: &Zone<'_>, name: &Name, on_host: &Name, found: Message, answer: &mut Message) {
    let mut records = found.answers;
    records.retain(|record| record.name == *on_host);
    let has_records = !records.is_empty();
    let shown: Vec<_> = records
        .into_iter()
        .filter_map(|record| show(zone, name.clone(), record))
        .collect();
    // If every record points at something that the tenant must not see, the name does not exist.
    let is_hidden = has_records && shown.is_empty();
    answer.answers.extend(shown);

    answer.metadata.authoritative = found.metadata.authoritative;
    // The zone's SOA says for how long "no such name" holds.
    answer.authorities = found.authorities;
    answer
        .authorities
        .retain(|record| record.record_type() == RecordType::SOA);

    if is_hidden {
        answer.metadata.response_code = ResponseCode::NXDomain;
    } else {
        answer.metadata.response_code = found.metadata.response_code;
        let shown = |record: Record| show(zone, zone.to_virtual(&record.name)?, record);
        answer.additionals = found.additionals.into_iter().filter_map(shown).collect();
    }
}

fn alias_of<'a>(found: &'a Message, name: &Name) -> Option<(&'a Record, &'a Name)> {
    found.answers.iter().find_map(|record| match &record.data {
        RData::CNAME(target) if record.name == *name => Some((record, &target.0)),
        _ => None,
    })
}

/// `None` if the record points at something that the tenant does not see.
fn show(zone: &Zone<'_>, name: Name, mut record: Record) -> Option<Record> {
    match &mut record.data {
        RData::PTR(pointer) => pointer.0 = zone.to_virtual(&pointer.0)?,
        RData::SRV(service) => service.target = zone.to_virtual(&service.target)?,
        RData::NS(server) => server.0 = zone.to_virtual(&server.0)?,
        _ => {}
    }
    record.name = name;
    Some(record)
}
