//! The part of a cluster-scoped resource that a client sees.

use std::fmt;
use std::sync::Arc;

use futures_util::stream::BoxStream;
use kubeveil_translate::Translator;
use serde_json::Value;

type NameTest = dyn Fn(&str) -> bool + Send + Sync;
type Conversion = dyn Fn(&mut Value, Form) -> bool + Send + Sync;
type Changes = dyn Fn(Option<u64>) -> BoxStream<'static, Change> + Send + Sync;

/// Some of the objects of a cluster-scoped resource, for
/// [`View::read_share`](crate::View::read_share).
#[derive(Clone)]
pub struct Share {
    contains: Arc<NameTest>,
    pub(crate) selectors: Vec<String>,
    pub(crate) conversion: Option<Arc<Conversion>>,
    pub(crate) changes: Option<Arc<Changes>>,
    pub(crate) is_always_empty: bool,
}

/// An object has joined a share or left it, for a reason that lies outside the object.
#[derive(Clone, Debug)]
pub struct Change {
    /// The host's name for the object.
    pub name: String,
    /// False if it has left.
    pub has_joined: bool,
    /// The host's resourceVersion at which that happened, if it is known.
    pub version: Option<u64>,
}

/// The form in which an object comes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// The object itself, or only its metadata.
    Object,
    /// A row of a Table, with `cells` and `object`.
    Row,
}

impl Share {
    /// The objects whose host names pass `contains`.
    pub fn new(contains: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        Self {
            contains: Arc::new(contains),
            selectors: Vec::new(),
            conversion: None,
            changes: None,
            is_always_empty: false,
        }
    }

    /// No object, ever. A watch of this share opens none of the host.
    pub fn empty() -> Self {
        Self {
            is_always_empty: true,
            ..Self::new(|_| false)
        }
    }

    /// The Namespace objects that a name map has virtual names for.
    pub fn namespaces(translator: &Translator) -> Self {
        let names = translator.clone();
        let share = Self::new(move |name| names.names().namespace_to_virtual(name).is_some());
        match translator.names().confining_label() {
            Some((key, value)) => share.selected_by(format!("{key}={value}")),
            None => share,
        }
    }

    /// Has the host leave out what does not match a label selector. That saves work, and the test
    /// of names still decides.
    ///
    /// Call it again for a share that no one selector describes. No object may match two of them.
    #[must_use]
    pub fn selected_by(mut self, selector: impl Into<String>) -> Self {
        self.selectors.push(selector.into());
        self
    }

    /// Shows each object as `conversion` leaves it, in place of the translator's rules, or not at
    /// all if that returns false.
    ///
    /// A conversion may rename objects, so a list is held in memory to be sorted. Keep such a share
    /// small.
    #[must_use]
    pub fn converted_by(
        mut self,
        conversion: impl Fn(&mut Value, Form) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.conversion = Some(Arc::new(conversion));
        self
    }

    /// For a share whose test of names changes its mind, and whose objects keep their names. A
    /// watch calls `changes` with the resourceVersion after which it starts, or `None` for now, and
    /// shows each change as `ADDED` or `DELETED`.
    #[must_use]
    pub fn changed_by(
        mut self,
        changes: impl Fn(Option<u64>) -> BoxStream<'static, Change> + Send + Sync + 'static,
    ) -> Self {
        self.changes = Some(Arc::new(changes));
        self
    }

    /// Whether the object with this host name can belong to the share.
    pub fn contains(&self, host_name: &str) -> bool {
        (self.contains)(host_name)
    }

    /// Turns an object of the host into what the client sees. False if that is nothing.
    pub fn convert(&self, object: &mut Value, form: Form) -> bool {
        self.conversion
            .as_ref()
            .is_none_or(|conversion| conversion(object, form))
    }
}

impl fmt::Debug for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Share")
            .field("selectors", &self.selectors)
            .finish_non_exhaustive()
    }
}
