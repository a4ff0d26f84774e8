//! What a tenant takes of the host, in the few figures that people compare.

use std::iter::Sum;
use std::ops::Add;

use futures_util::{StreamExt, TryStreamExt, stream};
use kubeveil_controller::{Json, Resource, Scope};
use serde::Serialize;
use serde_json::Value;

use super::amount::ONE;
use super::usage;
use crate::host::resources::{CLAIMS, PODS};
use crate::host::{Client, HostError};

const PARALLEL_LISTS: usize = 4;

/// The requests of pods that have not ended, and the sizes of claims, as a quota counts them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Footprint {
    pub(crate) pods: u64,
    pub(crate) millicores: u64,
    pub(crate) memory_bytes: u64,
    pub(crate) storage_bytes: u64,
}

impl Footprint {
    pub(crate) const SOURCES: [Resource; 2] = [PODS, CLAIMS];

    /// Of one object of the [`SOURCES`](Self::SOURCES).
    pub(crate) fn of(source: &Resource, object: &Value) -> Self {
        let used = usage::of(&source.plural, object).unwrap_or_else(|error| {
            tracing::warn!(
                "not counting {}/{}: {error:#}",
                object.namespace(),
                object.name()
            );
            Default::default()
        });
        let units = |name: &str, unit: u128| {
            let amount = used.get(name).map_or(0, |amount| amount.div_ceil(unit));
            u64::try_from(amount).unwrap_or(u64::MAX)
        };
        Self {
            pods: units("pods", ONE),
            millicores: units("requests.cpu", ONE / 1000),
            memory_bytes: units("requests.memory", ONE),
            storage_bytes: units("requests.storage", ONE),
        }
    }

    /// Lists these namespaces of the host, with a page in memory for each list.
    pub(crate) async fn count(client: &Client, namespaces: &[&str]) -> Result<Self, HostError> {
        let mut lists = Vec::new();
        for namespace in namespaces {
            for source in Self::SOURCES {
                lists.push(Self::count_one(client, namespace, source));
            }
        }
        let sums = stream::iter(lists).buffer_unordered(PARALLEL_LISTS);
        Ok(sums.try_collect::<Vec<_>>().await?.into_iter().sum())
    }

    async fn count_one(
        client: &Client,
        namespace: &str,
        source: Resource,
    ) -> Result<Self, HostError> {
        let mut sum = Self::default();
        let add = |object: Value| sum = sum + Self::of(&source, &object);
        client
            .api(&source)
            .within(namespace)
            .for_each(Scope::default(), add)
            .await?;
        Ok(sum)
    }
}

/// A pod may ask for any amount, so sums stop at the largest number.
impl Add for Footprint {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            pods: self.pods.saturating_add(other.pods),
            millicores: self.millicores.saturating_add(other.millicores),
            memory_bytes: self.memory_bytes.saturating_add(other.memory_bytes),
            storage_bytes: self.storage_bytes.saturating_add(other.storage_bytes),
        }
    }
}

impl Sum for Footprint {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Add::add)
    }
}
