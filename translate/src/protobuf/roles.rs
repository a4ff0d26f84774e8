//! The rules of a Role, which are a repeated field and are swapped as one list.

use std::ops::Range;

use super::wire::{self, Field};
use super::{Patcher, record};
use crate::mapper::{Direction, Record};
use crate::rules::NodeId;
use crate::{Error, WrittenRules};

/// What becomes of the stored rules of one Role.
pub(super) enum Shown {
    Stored,
    /// They give way to these fields, which are empty once they have been put in.
    Written(Vec<u8>),
}

impl Patcher<'_> {
    /// One `rule` of the message at `role`. The first one decides `shown` for them all.
    #[cold]
    pub(super) fn role_rule(
        &mut self,
        each: NodeId,
        rule: &Field,
        role: Range<usize>,
        shown: &mut Option<Shown>,
    ) -> Result<(), Error> {
        let shown = match shown {
            Some(shown) => shown,
            None => shown.insert(self.shown_rules(rule.number, role)?),
        };
        match shown {
            Shown::Stored => self.field(self.matcher[each].elements.unwrap_or(each), rule),
            Shown::Written(fields) => {
                self.edits
                    .replace(rule.whole.clone(), &std::mem::take(fields));
                Ok(())
            }
        }
    }

    fn shown_rules(&self, number: u32, role: Range<usize>) -> Result<Shown, Error> {
        let schema = Record::WrittenRules.fields();
        let rules = wire::fields(self.input, role).flatten();
        let last = rules.filter(|field| field.number == number).last();
        let Some(last) = last.filter(|_| self.mapper.direction == Direction::ToVirtual) else {
            return Ok(Shown::Stored);
        };
        let last = record::decode(schema, self.input, last.contents()?)?;
        let Some(written) = WrittenRules::held_by(&last) else {
            return Ok(Shown::Stored);
        };
        let mut fields = Vec::new();
        for rule in &written {
            wire::put_field(&mut fields, number, &record::encode(schema, rule));
        }
        Ok(Shown::Written(fields))
    }
}
