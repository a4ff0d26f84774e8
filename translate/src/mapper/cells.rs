//! Table cells that list names.

use super::{Mapper, Sort};
use crate::Error;
use crate::tree::Tree;

const SEPARATOR: &str = ", ";

impl Mapper<'_> {
    /// The columns are Name, Role, Age, Users, Groups and ServiceAccounts.
    pub(super) fn binding_cells(&self, cells: &mut Tree) -> Result<(), Error> {
        let Tree::Array(cells) = cells else {
            return Ok(());
        };
        for (column, cell) in cells.iter_mut().enumerate() {
            let Tree::String(text) = cell else { continue };
            *text = match column {
                1 => self.string(Sort::Text, text)?.into_owned(),
                3 => each(text, |user| Ok(self.string(Sort::User, user)?.into_owned()))?,
                4 => each(text, |group| {
                    Ok(self.string(Sort::Group, group)?.into_owned())
                })?,
                5 => each(text, |account| self.service_account(account))?,
                _ => continue,
            };
        }
        Ok(())
    }

    fn service_account(&self, account: &str) -> Result<String, Error> {
        let Some((namespace, name)) = account.split_once('/') else {
            return Ok(account.to_owned());
        };
        Ok(format!(
            "{}/{name}",
            self.string(Sort::Namespace, namespace)?
        ))
    }
}

fn each(list: &str, map: impl Fn(&str) -> Result<String, Error>) -> Result<String, Error> {
    let names: Result<Vec<_>, _> = list.split(SEPARATOR).map(map).collect();
    Ok(names?.join(SEPARATOR))
}
