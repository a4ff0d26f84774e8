//! Where a cluster's objects are, and the notes beside them that keep them from being misused.

pub(crate) mod folder;

mod presence;

use std::path::{Path, PathBuf};

use kubeveil_control_plane::{EtcdAccess, KubernetesVersion};
use tokio::task::spawn_blocking;

pub(crate) use self::presence::Presence;
use crate::{
    Error, Names,
    error::Doing,
    etcd::{Compare, Etcd, Put},
    options::EtcdOptions,
};

/// The values of [`Note::Restore`].
const UNFINISHED: &str = "unfinished";
pub(crate) const FINISHED: &str = "finished";

/// A small text that is kept beside the objects: a file in the data folder, or a key in an
/// external etcd.
#[derive(Clone, Copy)]
pub(crate) enum Note {
    /// `NAMESPACE/NAME` of the virtual cluster.
    Owner,
    /// The newest Kubernetes to write the objects.
    Version,
    /// See [`crate::preflight::generation`].
    Generation,
    /// From the first write of a restore until a syncer has found that the objects fit the host.
    Restore,
    /// From a restore until the first start has fitted the objects to their new place.
    Arrival,
    /// The cluster's keys. An external etcd has them only for as long as it has [`Self::Restore`].
    Keys,
    /// Whom those keys no longer let in. It goes wherever they go, or to bring them back would undo
    /// each revocation.
    Revocations,
}

impl Note {
    /// What a lost host Secret `NAME-certs` is made anew from.
    pub(crate) const CREDENTIALS: [Self; 2] = [Self::Revocations, Self::Keys];
}

#[derive(Clone)]
pub(crate) enum Store {
    Folder(PathBuf),
    External(Box<External>),
}

#[derive(Clone)]
pub(crate) struct External {
    pub(crate) etcd: Etcd,
    pub(crate) access: EtcdAccess,
    prefix: String,
}

impl Store {
    pub(crate) fn new(data_dir: &Path, etcd: &EtcdOptions, names: &Names) -> Result<Self, Error> {
        let Some((prefix, access)) = etcd.access(names) else {
            return Ok(Self::Folder(data_dir.into()));
        };
        Ok(Self::External(Box::new(External {
            etcd: Etcd::new(&access)?,
            access,
            prefix,
        })))
    }

    pub(crate) fn external(&self) -> Option<&External> {
        if let Self::External(external) = self {
            Some(external)
        } else {
            None
        }
    }

    /// The etcd that holds the objects, and their prefix. A data folder's must be running.
    pub(crate) fn objects(&self) -> Result<(Etcd, String), Error> {
        match self {
            Self::External(external) => Ok((external.etcd.clone(), external.access.prefix.clone())),
            Self::Folder(folder) => {
                let access = EtcdAccess::in_folder(folder)?;
                Ok((Etcd::new(&access)?, access.prefix))
            }
        }
    }

    /// A note's file or key.
    pub(crate) fn place(&self, note: Note) -> PathBuf {
        let (file, key) = match note {
            Note::Owner => ("owner", "owner"),
            Note::Version => ("version", "version"),
            // Among etcd's files, so that it also goes back when only those are put back.
            Note::Generation => ("etcd/kubeveil-generation", "generation"),
            Note::Restore => ("restore", "restore"),
            Note::Arrival => ("arrival", "arrival"),
            Note::Keys => ("pki/keys.json", "keys"),
            Note::Revocations => ("pki/revocations.json", "revocations"),
        };
        match self {
            Self::Folder(folder) => folder.join(file),
            Self::External(external) => Path::new(&external.prefix).join(key),
        }
    }

    fn key(&self, note: Note) -> String {
        self.place(note).display().to_string()
    }

    pub(crate) async fn read(&self, note: Note) -> Result<Option<String>, Error> {
        let Some(External { etcd, .. }) = self.external() else {
            return folder::read(&self.place(note));
        };
        Ok(etcd
            .get(&self.key(note))
            .await?
            .map(|entry| String::from_utf8_lossy(&entry.value).into_owned()))
    }

    /// `None` removes the note.
    pub(crate) async fn write(&self, note: Note, text: Option<&str>) -> Result<(), Error> {
        match (self.external(), text) {
            (Some(external), Some(text)) => external
                .etcd
                .put(None, vec![Put::new(self.key(note), text)])
                .await
                .map(drop),
            (Some(external), None) => external.etcd.delete(&self.key(note)).await,
            (None, _) => {
                let file = self.place(note);
                let text = text.map(str::to_owned);
                spawn_blocking(move || folder::write(&file, text.as_deref()))
                    .await
                    .doing("write to the data folder")?
            }
        }
    }

    /// Writes `text` if `check` accepts what is there. No other replica's write comes between the
    /// two.
    async fn replace(
        &self,
        note: Note,
        text: &str,
        check: impl Fn(&str) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Some(External { etcd, .. }) = self.external() else {
            return match self.read(note).await? {
                Some(stored) if stored == text => Ok(()),
                Some(stored) => {
                    check(&stored)?;
                    self.write(note, Some(text)).await
                }
                None => self.write(note, Some(text)).await,
            };
        };

        let key = self.key(note);
        loop {
            let stored = etcd.get(&key).await?;
            if let Some(stored) = &stored {
                check(&String::from_utf8_lossy(&stored.value))?;
            }

            let unchanged = Compare::unchanged(&key, stored.as_ref());
            let puts = vec![Put::new(key.clone(), text)];
            if etcd.put(Some(unchanged), puts).await? {
                return Ok(());
            }
        }
    }

    /// Refuses another cluster's data. This comes before any write, which would mix up the two
    /// clusters.
    pub(crate) async fn check_owner(&self, names: &Names) -> Result<(), Error> {
        self.read(Note::Owner)
            .await?
            .map_or(Ok(()), |stored| self.compare_owner(&stored, names))
    }

    pub(crate) async fn record_owner(&self, names: &Names) -> Result<(), Error> {
        self.replace(Note::Owner, &owner(names), |stored| {
            self.compare_owner(stored, names)
        })
        .await
    }

    fn compare_owner(&self, stored: &str, names: &Names) -> Result<(), Error> {
        let stored = stored.to_owned();
        let asked = owner(names);
        match self {
            _ if stored.eq_ignore_ascii_case(&asked) => Ok(()),
            Self::Folder(_) => Err(Error::ForeignData {
                file: self.place(Note::Owner),
                stored,
                asked,
            }),
            Self::External(external) => Err(Error::ForeignPrefix {
                prefix: external.prefix.clone(),
                stored,
                asked,
            }),
        }
    }

    pub(crate) async fn version(&self) -> Result<Option<KubernetesVersion>, Error> {
        let stored = self.read(Note::Version).await?;
        stored
            .map(|text| {
                text.parse()
                    .doing(format!("read {}", self.key(Note::Version)))
            })
            .transpose()
    }

    /// Refuses a downgrade, and a step of more than one version. A data folder's control plane does
    /// that by itself.
    pub(crate) async fn record_version(&self, running: KubernetesVersion) -> Result<(), Error> {
        let Some(External { prefix, .. }) = self.external() else {
            return Ok(());
        };
        let check = |stored: &str| Ok(running.may_follow(stored.parse()?, Path::new(prefix))?);
        self.replace(Note::Version, &running.to_string(), check)
            .await
    }

    /// Whether the objects are fresh from a snapshot. It fails if only a part of them is.
    pub(crate) async fn is_restored(&self) -> Result<bool, Error> {
        match self.read(Note::Restore).await?.as_deref() {
            None => Ok(false),
            Some(FINISHED) => Ok(true),
            Some(_) => Err(Error::UnfinishedRestore),
        }
    }

    /// From here on no syncer starts. A data folder must be locked already.
    pub(crate) async fn begin_restore(&self) -> Result<Option<Presence>, Error> {
        match self.external() {
            Some(external) => external
                .enter_alone(Put::new(self.key(Note::Restore), UNFINISHED))
                .await
                .map(Some),
            None => self
                .write(Note::Restore, Some(UNFINISHED))
                .await
                .map(|()| None),
        }
    }

    pub(crate) async fn forget_restore(&self) -> Result<(), Error> {
        if self.external().is_some() {
            for note in Note::CREDENTIALS {
                self.write(note, None).await?;
            }
        }
        self.write(Note::Restore, None).await
    }
}

pub(crate) fn owner(names: &Names) -> String {
    format!("{}/{}", names.host_namespace, names.cluster)
}
