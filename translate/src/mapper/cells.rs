//! Table cells that list names.

use super::{Mapper, NameType};
use crate::Error;
use crate::tree::Tree;

const SEPARATOR: &str = ", ";

// The columns of a RoleBinding's row that show names. Columns 0 and 2 are Name and Age.
const ROLE: usize = 1;
const USERS: usize = 3;
const GROUPS: usize = 4;
const SERVICE_ACCOUNTS: usize = 5;

impl Mapper<'_> {
    /// Maps the role and the subjects in a RoleBinding's row.
    pub(super) fn binding_cells(&self, cells: &mut Tree) -> Result<(), Error> {
        let Tree::Array(cells) = cells else {
            return Ok(());
        };

        for (column, cell) in cells.iter_mut().enumerate() {
            let Tree::String(text) = cell else { continue };
            *text = match column {
                ROLE => self.string(NameType::Text, text)?.into_owned(),
                USERS => each(text, |user| {
                    Ok(self.string(NameType::User, user)?.into_owned())
                })?,
                GROUPS => each(text, |group| {
                    Ok(self.string(NameType::Group, group)?.into_owned())
                })?,
                SERVICE_ACCOUNTS => each(text, |account| self.service_account(account))?,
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
            self.string(NameType::Namespace, namespace)?
        ))
    }
}

fn each(list: &str, map: impl Fn(&str) -> Result<String, Error>) -> Result<String, Error> {
    let names: Result<Vec<_>, _> = list.split(SEPARATOR).map(map).collect();
    Ok(names?.join(SEPARATOR))
}
