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
            _ => {}
        }
        is_escaped = character == '\\' && !is_escaped;

        let (read, unread) = expression.split_at(at + character.len_utf8());
        let before = operands
            .iter()
            .find_map(|operand| read.strip_suffix(operand));
        let is_operand = before.is_some_and(|before| {
            !before.ends_with(is_in_name)
                && !before.ends_with('.')
                && !before.trim_end().ends_with("has(")
        });
        if is_operand && quote.is_none() && !unread.starts_with(is_in_name) {
            edited.push_str(suffix);
        }
    }
    edited
}
