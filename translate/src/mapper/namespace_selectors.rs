//! Label selectors over namespaces, which must select within one virtual cluster only.

use super::{Context, Direction, Mapper, NameType};
use crate::Error;
use crate::names::NAME_LABEL;
use crate::tree::Tree;

impl Mapper<'_> {
    pub(super) fn namespace_selector(&self, selector: &mut Tree) -> Result<(), Error> {
        if self.context == Context::MergePatch && selector.get("matchExpressions").is_none() {
            // A merge patch replaces a list whole. The confining expression would replace the
            // stored expressions, which the patch does not show.
            return Err(Error::Patch(
                "give a namespace selector's matchExpressions too, if only as []".into(),
            ));
        }

        if let Some(labels) = selector.get_mut("matchLabels") {
            self.in_place(NameType::Namespace, labels.get_mut(NAME_LABEL))?;
        }

        for expression in selector.elements_mut("matchExpressions") {
            if expression.text("key") == NAME_LABEL {
                self.each(NameType::Namespace, expression.elements_mut("values"))?;
            }
        }

        self.confine(selector);
        Ok(())
    }

    /// Always appends one expression, and takes one off again, so that a selector reads back as it
    /// was written even if it had the same expression already.
    fn confine(&self, selector: &mut Tree) {
        let Some((key, value)) = self.names.confining_label() else {
            return;
        };
        let mut confining = Tree::Object(vec![
            ("key".into(), key.into()),
            ("operator".into(), "In".into()),
        ]);
        confining.push("values", value.into());

        match self.direction {
            Direction::ToHost => selector.push("matchExpressions", confining),
            Direction::ToVirtual => remove_if_last(selector, &confining),
        }
    }
}

fn remove_if_last(selector: &mut Tree, expression: &Tree) {
    let Some(Tree::Array(expressions)) = selector.get_mut("matchExpressions") else {
        return;
    };
    // Member by member, since the API server may have stored them in another order.
    let is_same = |last: &mut Tree| {
        ["key", "operator", "values"]
            .iter()
            .all(|key| last.get(key) == expression.get(key))
    };
    if expressions.pop_if(is_same).is_some() && expressions.is_empty() {
        selector.remove("matchExpressions");
    }
}
