//! Edits a tenant's CEL expression, so that it reads the tenant's names where the host has its own.

/// Appends `suffix` wherever an expression reads one of `operands`.
pub(crate) fn append_to(expression: &str, operands: &[&str], suffix: &str) -> String {
    let is_in_name = |character: char| character.is_ascii_alphanumeric() || character == '_';
    let mut edited = String::new();
    let mut quote = None;
    let mut is_escaped = false;
    for (at, character) in expression.char_indices() {
        edited.push(character);
        match quote {
            Some(open) if open == character && !is_escaped => quote = None,
            None if matches!(character, '\'' | '"') => quote = Some(character),
            // A comment lasts to the end of its line.
            None if expression[at..].starts_with("//") => quote = Some('\n'),
            _ => {}
        }
        is_escaped = character == '\\' && !is_escaped && quote != Some('\n');

        let (read, unread) = expression.split_at(at + character.len_utf8());
        let before = operands
            .iter()
            .find_map(|operand| read.strip_suffix(operand));
        let is_operand = before.is_some_and(|before| {
            !before.ends_with(is_in_name)
                && !before.ends_with('.')
                && !before.trim_end_matches(['(', ' ', '\n']).ends_with("has")
        });
        if is_operand && quote.is_none() && !unread.starts_with(is_in_name) {
            edited.push_str(suffix);
        }
    }
    edited
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_read_of_the_operand_is_edited() {
        for (written, edited) in [
            ("a.b == 'a.b'", "a.b! == 'a.b'"),
            ("has((a.b)) && c.a.b == a.bc", "has((a.b)) && c.a.b == a.bc"),
            (
                "// don't\na.b == '//' + a.b",
                "// don't\na.b! == '//' + a.b!",
            ),
        ] {
            assert_eq!(append_to(written, &["a.b"], "!"), edited);
        }
    }
}
