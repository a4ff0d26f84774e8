//! Asking before a deletion.

use std::io::{BufRead, IsTerminal, stdin};

use super::DeletionError;

/// Lists on stderr what will be deleted, and succeeds if `yes` is set or the user agrees on a
/// terminal.
pub async fn confirm_deletion(names: Vec<String>, yes: bool) -> Result<(), DeletionError> {
    eprintln!("This deletes:");
    for name in names {
        eprintln!("  {name}");
    }
    if yes {
        return Ok(());
    }
    if !stdin().is_terminal() {
        return Err(DeletionError::Unconfirmed);
    }

    eprint!("Go ahead? [y/N] ");
    let is_agreed = tokio::task::spawn_blocking(|| agrees(stdin().lock()))
        .await
        .unwrap_or(false);
    is_agreed.then_some(()).ok_or(DeletionError::Declined)
}

fn agrees(mut input: impl BufRead) -> bool {
    let mut answer = String::new();
    input.read_line(&mut answer).is_ok()
        && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clear_yes_counts() {
        assert!(
            ["y\n", " Yes\r\n"]
                .iter()
                .all(|answer| agrees(answer.as_bytes()))
        );
        assert!(
            !["", "\n", "n\n", "yesterday\n", "\ny\n"]
                .iter()
                .any(|answer| agrees(answer.as_bytes()))
        );
    }
}
