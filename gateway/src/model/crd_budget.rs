//! How many CRDs a tenant, and all tenants together, may have.

use std::fmt;

use serde::{Deserialize, Serialize};

const MEBIBYTE: u64 = 1 << 20;

/// Limits on CRDs. One that is not set has its default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CrdBudget {
    /// How many there may be.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u32>,
    /// The size of their versions, as JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mebibytes: Option<u32>,
}

/// A number of CRDs, and their size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct CrdAmount {
    pub(crate) count: u64,
    pub(crate) bytes: u64,
}

impl CrdBudget {
    /// By default, four of the largest public charts fit.
    pub(crate) fn for_tenant(self) -> CrdAmount {
        self.or(100, 10)
    }

    pub(crate) fn for_host(self) -> CrdAmount {
        self.or(500, 40)
    }

    pub(crate) fn is_unset(&self) -> bool {
        *self == Self::default()
    }

    fn or(self, count: u32, mebibytes: u32) -> CrdAmount {
        CrdAmount {
            count: self.count.unwrap_or(count).into(),
            bytes: u64::from(self.mebibytes.unwrap_or(mebibytes)) * MEBIBYTE,
        }
    }
}

impl CrdAmount {
    pub(crate) fn of(sizes: impl IntoIterator<Item = u64>) -> Self {
        sizes.into_iter().fold(Self::default(), |sum, bytes| Self {
            count: sum.count + 1,
            bytes: sum.bytes + bytes,
        })
    }

    /// Whether going from `before` to this passes `limit`. What is past a lowered limit can still
    /// shrink.
    pub(crate) fn grows_past(self, before: Self, limit: Self) -> bool {
        self.count > limit.count.max(before.count) || self.bytes > limit.bytes.max(before.bytes)
    }

    /// Such as `6 of 100 CRDs, 0.4 of 10.0 MiB`.
    pub(crate) fn out_of(self, limit: Self) -> impl fmt::Display {
        let mebibytes = |amount: Self| amount.bytes as f64 / MEBIBYTE as f64;
        format!(
            "{} of {} CRDs, {:.1} of {:.1} MiB",
            self.count,
            limit.count,
            mebibytes(self),
            mebibytes(limit)
        )
    }
}
