//! Graphs from text files.

use std::path::Path;

use super::Graph;
use crate::Result;
use crate::file::{Count, FileError, Lines, Place, count, open_text};
use crate::limits::{MAX_AGENTS, MAX_EDGES};

const EXPECTED: &str = "a list of edges or a matrix of weights";

pub(super) fn read(path: &Path) -> Result<Graph> {
    let lines = read_numbers(path)?;
    let Some(width) = lines.first().map(Vec::len) else {
        return Err(FileError::wrong_format(path, EXPECTED, "it holds no numbers").into());
    };
    // No connected mixing matrix has whole numbers in all of its first two columns.
    let is_id = |value: &f64| value.fract() == 0.0 && *value >= 0.0;
    if !(matches!(width, 2 | 3) && lines.iter().all(|line| line[..2].iter().all(is_id))) {
        if lines.len() != width {
            let found = format!(
                "its {} lines of {width} numbers are not square, nor two agent numbers and a weight",
                lines.len()
            );
            return Err(FileError::wrong_format(path, EXPECTED, found).into());
        }
        return Ok(Graph::from_matrix(&lines)?);
    }
    let ends: Vec<_> = lines.iter().map(|line| (line[0] as usize, line[1] as usize)).collect();
    let agents = ends.iter().map(|&(from, to)| from.max(to).saturating_add(1)).max().unwrap_or(0);
    if width == 2 {
        return Ok(Graph::from_edges(agents, &ends)?);
    }
    let edges = ends.iter().zip(&lines).map(|(&(from, to), line)| (from, to, line[2]));
    Ok(Graph::from_weighted_edges(agents, &edges.collect::<Vec<_>>())?)
}

/// The lines of numbers, all equally long. Lines of words before them are a header.
fn read_numbers(path: &Path) -> Result<Vec<Vec<f64>>, FileError> {
    let mut lines: Vec<Vec<f64>> = Vec::new();
    let limits = || format!("past the limits of {MAX_AGENTS} agents and {MAX_EDGES} edges");
    let mut file = Lines::new(path, open_text(path)?, 0);
    while let Some((place, text)) = file.next_line()? {
        // Semicolons or tabs between the cells leave the comma free to be a decimal mark.
        let text =
            if text.contains([';', '\t']) { text.replace(',', ".") } else { text.to_owned() };
        // NetworkX writes `{}` after an edge with no attributes.
        let cells =
            text.split([' ', '\t', ',', ';', '"']).filter(|cell| !matches!(*cell, "" | "{}"));
        if lines.is_empty() && text.trim_start_matches('"').starts_with(char::is_alphabetic) {
            continue;
        }
        let numbers = cells.take(MAX_AGENTS + 1).map(|cell| number(place, cell));
        let numbers = numbers.collect::<Result<Vec<f64>, _>>()?;
        let width = lines.first().map_or(numbers.len(), Vec::len);
        // Lines of more than three numbers can only be a square matrix.
        let most_lines = if width > 3 { MAX_AGENTS } else { 2 * MAX_EDGES + MAX_AGENTS };
        if numbers.len() > MAX_AGENTS || lines.len() > most_lines {
            return Err(place.refuse(&text, format!("is {}", limits())));
        }
        // A wide matrix is slow to parse, so its lines are counted first.
        let is_too_long = |count: Count| count.lines >= place.line + MAX_AGENTS;
        if lines.is_empty()
            && width > 3
            && count(path, 0, usize::MAX, is_too_long).is_some_and(is_too_long)
        {
            return Err(place.refuse(&text, format!("starts a matrix that is {}", limits())));
        }
        match numbers.len() {
            0 => {}
            length if length == width => lines.push(numbers),
            length => {
                let reason = format!("has {length} numbers, but the first line has {width}");
                return Err(place.refuse(&text, reason));
            }
        }
    }
    Ok(lines)
}

/// A decimal, or a fraction such as `1/3`.
fn number(place: Place<'_>, cell: &str) -> Result<f64, FileError> {
    let (numerator, denominator) = cell.split_once('/').unwrap_or((cell, "1"));
    match (numerator.parse::<f64>(), denominator.parse::<f64>()) {
        (Ok(numerator), Ok(denominator)) => Ok(numerator / denominator),
        _ => Err(place.refuse(cell, "is not a number")),
    }
}
