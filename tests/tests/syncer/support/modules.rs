//! The configuration file, and what the ops listener says of the modules.

use std::{fs, path::PathBuf};

use kubeveil_tests::eventually;

use super::Cluster;

impl Cluster {
    /// Gives it a configuration file, with this after the header.
    pub(crate) fn with_config(self, body: &str) -> Self {
        self.configure(body);
        let flag = format!("--config={}", self.config_file().display());
        self.flag(&flag)
    }

    pub(crate) fn configure(&self, body: &str) {
        fs::write(
            self.config_file(),
            format!("apiVersion: kubeveil.dev/v1alpha1\nkind: SyncerConfig\n{body}"),
        )
        .unwrap();
        self.grant();
    }

    fn config_file(&self) -> PathBuf {
        self.data.with_extension("yaml")
    }

    /// Waits until a module is in `state`, with `text` in its row of `/modules`.
    #[track_caller]
    pub(crate) fn module_is(&self, module: &str, state: &str, text: &str) {
        eventually(&format!("{module} to be {state}"), || {
            let page = self.ops("/modules")?;
            let fits = |row: &str| {
                row.split_whitespace().take(2).eq([module, state]) && row.contains(text)
            };
            if page.lines().any(fits) {
                Ok(())
            } else {
                Err(page)
            }
        });
    }

    #[track_caller]
    pub(crate) fn metric(&self, series: &str) -> u64 {
        let page = self.ops("/metrics").unwrap();
        let value = page
            .lines()
            .find_map(|line| line.strip_prefix(series)?.trim().parse().ok());
        value.unwrap_or_else(|| panic!("no {series} in {page}"))
    }
}
