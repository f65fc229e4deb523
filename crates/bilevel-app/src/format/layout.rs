//! Text in columns. Control characters in users' text never pass.

/// Labels, each with its text.
pub type Lines = Vec<(&'static str, String)>;

/// Control characters from users' text are shown as escapes.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character.is_control() {
            true => shown.extend(character.escape_default()),
            false => shown.push(character),
        }
    }
    shown
}

/// The texts are aligned.
pub fn table(lines: &[(&str, String)]) -> String {
    let lines = lines.iter().map(|(label, text)| format!("{label:<19}{}", visible(text)));
    lines.collect::<Vec<_>>().join("\n")
}

/// Rows of cells in columns: the first two of text, and the rest of numbers.
pub fn grid(rows: &[Vec<String>]) -> String {
    const WIDEST: usize = 120;
    let width = |column: usize| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(WIDEST)
    };
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
            if column < 2 { format!("{cell:<width$}") } else { format!("{cell:>width$}") }
        });
        visible(&cells.collect::<Vec<_>>().join("  "))
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
