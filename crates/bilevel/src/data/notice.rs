//! What was done to the data, or looks wrong with it, without being an error.

use std::fmt::{self, Display};

use itertools::Itertools;

use super::listed::{SHOWN_PLACES, listed, places};
use super::{GuardError, Origin, Withheld};
use crate::file::shortened;

/// The first of some cells: its row, its column and its value, and then how many there are.
type Cells = (Origin, String, f64, usize);

/// Something that the owner of the data should hear of.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum Notice {
    Imputed { counts: Vec<(String, u64)> },
    UnknownCategories { counts: Vec<(String, u64)> },
    Unlabelled { file: String, rows: usize },
    LackingColumns { file: String, columns: Vec<String> },
    EmptyColumns { columns: Vec<String> },
    RowCounter { column: String },
    FarTargets { mean: f64 },
    RowLabels { file: String },
    NoIndexZero { file: String },
    Unscored { cause: String },
    Lookalikes { column: String, values: [String; 2] },
    LackingClasses { rows: String, classes: Vec<String> },
    IdleMerge { labels: Vec<String> },
    FewAmounts { count: usize, fraction: f64 },
    Withheld(Withheld),
    Unguarded(GuardError),
    UnknownColumns { file: String, columns: Vec<String> },
    Gaps { counts: Vec<(String, u64)> },
    OutOfRange { counts: Vec<(String, u64)> },
    UnknownSites { rows: u64 },
    NoEvents { rows: String },
    NoCensoring,
    NoCurves { needed: usize },
    WildCells { cells: Vec<(Cells, [f64; 2])> },
    MissingCodes { codes: Vec<Cells> },
    NearlyConstant { columns: Vec<String> },
    SummaryRows { rows: Vec<Origin> },
    SecondHeaders { rows: Vec<Origin> },
    UnnamedColumns { file: String, columns: Vec<usize> },
    IdleRecodings { settings: Vec<String> },
    Spellings { column: String, groups: Vec<Vec<String>> },
    OwnCategories { rows: String, column: String, own: Vec<String>, others: Vec<String> },
    OtherUnits { columns: Vec<(String, String, f64)> },
    RepeatedRows { rows: usize, first: [Origin; 2] },
    RepeatedPeople { column: String, rows: usize, first: [Origin; 2] },
    SharedRows { role: &'static str, rows: usize, of: usize, first: [Origin; 2] },
    SharedPeople { role: &'static str, column: String, rows: usize, first: [Origin; 2] },
    LikelyCounts { column: String, are_classes: bool },
    LikelyClasses { column: String },
    UntrainedClasses { classes: Vec<String>, rows: usize, first: Origin },
    UntrustedClasses { classes: Vec<String> },
    FarValues { counts: Vec<(String, u64)> },
}

impl Display for Notice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let by_column = |counts: &[(String, u64)]| {
            let largest = counts.iter().sorted_by_key(|&(_, count)| std::cmp::Reverse(count));
            let columns = largest.map(|(column, count)| format!("{count} in column {column}"));
            format!("{} ({})", counts.iter().map(|(_, count)| count).sum::<u64>(), listed(columns))
        };
        formatter.write_str(&match self {
            Self::Withheld(withheld) => withheld.to_string(),
            Self::Unguarded(cause) => cause.to_string(),
            Self::UnknownColumns { file, columns } => {
                format!("the settings speak of columns that {file} lacks: {}; but for those of ‹columns›, the run needs some site to have them", listed(columns))
            }
            Self::Imputed { counts } => format!("missing values were imputed: {}", by_column(counts)),
            Self::Gaps { counts } => {
                format!("missing values get the effect of being missing, where training rows show one: {}", by_column(counts))
            }
            Self::OutOfRange { counts } => {
                format!("values beyond the range of the training rows count as the end of that range: {}", by_column(counts))
            }
            Self::FarValues { counts } => format!(
                "values lie far from those of the training rows: {}; if they are in other units, convert them, and if they are codes, pass ‹missing›",
                by_column(counts)
            ),
            Self::UnknownSites { rows } => format!("rows of no site that the model knows get the common model: {rows}"),
            Self::NoEvents { rows } => format!("no training row of {rows} has an event, so it adds nothing to the model"),
            Self::NoCensoring => "every training row has an event, and none is censored; see that the label is 0 for those that are".into(),
            Self::NoCurves { needed } => format!(
                "the model has no curves, since their totals need {needed} rows beside any one site's; leave out columns, add sites, or pass ‹allow = small-totals› at every site"
            ),
            Self::UnknownCategories { counts } => {
                format!("values of a category that no training row has count for nothing: {}; if they are other spellings, pass ‹same›", by_column(counts))
            }
            Self::Unlabelled { file, rows } => format!("rows of {file} without a label are left out: {rows}"),
            Self::LackingColumns { file, columns } => {
                format!("{file} lacks columns that other files have, so they are imputed: {}", listed(columns))
            }
            Self::EmptyColumns { columns } => {
                format!("columns without a value in any training row are left out: {}", listed(columns))
            }
            Self::RowCounter { column } => {
                format!("column {column} counts the rows, like an identifier; if it is one, pass ‹ignore = {column:?}›")
            }
            Self::RowLabels { file } => format!("the first column of {file} has no name, so it is taken for row labels and left out"),
            Self::NoIndexZero { file } => format!("{file} never uses index 0; if its indices start at 1, ‹zero_based› shifts its features"),
            Self::Unscored { cause } => format!("its labels cannot be scored: {cause}"),
            Self::FarTargets { mean } => format!("the targets vary little beside their mean of {mean:.3e}; pass ‹precision = f64›"),
            Self::Lookalikes { column, values: [one, other] } => {
                let flag = same_flag(column, other, [one]);
                format!("column {column} has both {one:?} and {other:?}, which count as different; if they are one, pass {flag}")
            }
            Self::LackingClasses { rows, classes } => format!(
                "no row of {rows} has the label {}; if files spell one class differently, pass ‹merge›",
                listed(classes)
            ),
            Self::IdleMerge { labels } => format!("no row has the label {} of ‹merge›", listed(labels)),
            Self::FewAmounts { count, fraction } => format!(
                "the {count} distinct labels are taken for amounts, because of {fraction}; if they are classes, mend it or pass ‹loss = softmax›"
            ),
            Self::WildCells { cells } => {
                let place = |(cells, [low, high]): &(Cells, [f64; 2])| {
                    format!("{}, where the others are from {} to {}", of_cells(cells), number(*low), number(*high))
                };
                let flags = missing_flags(cells.iter().map(|own| &own.0));
                format!("wild values can ruin the scaling and the model: {}. Mend them, or pass {flags}", places(cells.iter().map(place)))
            }
            Self::MissingCodes { codes } => format!(
                "values that look like codes for missing are taken for measurements: {}. If they are codes, pass {}",
                places(codes.iter().map(of_cells)),
                missing_flags(codes.iter())
            ),
            Self::NearlyConstant { columns } => format!(
                "columns that seem constant but for rounding are scaled up like any other: {}; if they are constant, pass ‹ignore›",
                listed(columns)
            ),
            Self::SummaryRows { rows } => {
                format!("rows that look like the totals or means of others are taken for data: {}. If they are no data, delete them", places(rows))
            }
            Self::SecondHeaders { rows } => {
                format!("rows that look like a second header are taken for data: {}. If they are no data, delete them", places(rows))
            }
            Self::UnnamedColumns { file, columns } => format!(
                "{file} has no name for {}, whose values are learned from all the same; name them, or pass ‹ignore = {:?}›",
                listed(columns.iter().map(|column| format!("column {column}"))),
                columns.iter().take(100).join(",")
            ),
            Self::IdleRecodings { settings } => format!("no file has the column of {}", places(settings)),
            Self::Spellings { column, groups } => {
                let names = groups.iter().map(|names| names.iter().map(|name| format!("{:?}", shortened(name))).join(" and "));
                let flags = groups.iter().filter_map(|names| names.split_first()).map(|(word, others)| same_flag(column, word, others));
                format!(
                    "column {column} seems to spell one category in several ways, which count as different: {}. If they are one, pass {}",
                    places(names),
                    flags.take(SHOWN_PLACES).join(" ")
                )
            }
            Self::OwnCategories { rows, column, own, others } => format!(
                "in column {column}, {rows} has only {}, while other sites have {}; if these are other spellings, pass ‹same = {:?}› for each category",
                listed(own),
                listed(others),
                format!("{column}:CATEGORY=TEXT")
            ),
            Self::OtherUnits { columns } => {
                let place = |(rows, column, factor): &(String, String, f64)| {
                    let (times, way) = if *factor > 1.0 { (*factor, "larger") } else { (factor.recip(), "smaller") };
                    let times = format!("{times:.1e}").parse().unwrap_or(times);
                    format!("column {column} of {rows} is about {} times {way}", number(times))
                };
                format!(
                    "some columns may be in other units than in the rest of the training rows: {}. If so, convert them, or pass ‹ignore›",
                    places(columns.iter().map(place))
                )
            }
            Self::RepeatedRows { rows, first: [copy, original] } => format!(
                "{rows} training rows are copies of others, as {copy} is of {original}, so a split can score on rows that it has learned; delete the copies, or pass ‹group› with a column that names each person"
            ),
            Self::RepeatedPeople { column, rows, first: [later, earlier] } => format!(
                "rows repeat an earlier one's value in column {column}, as {later} does that of {earlier}: {rows}; if they are of the same people, pass ‹group = {column:?}› to keep each on one side of every split"
            ),
            Self::SharedRows { role, rows, of, first: [copy, original] } => format!(
                "{rows} of the {of} {role} rows are also training rows, as {copy} is {original}, so the {role} scores will look too good; delete them from one file"
            ),
            Self::SharedPeople { role, column, rows, first: [own, other] } => format!(
                "{role} rows have a training row's value in column {column}, as {own} has that of {other}: {rows}; if they are of the same people, the {role} scores will look too good, so put all rows in the training files and pass ‹group = {column:?}›"
            ),
            Self::LikelyCounts { column, are_classes: true } => format!(
                "the labels in column {column} are taken for classes, but look like counts; if they are, pass ‹loss = poisson›, or ‹loss = squared› for other amounts"
            ),
            Self::LikelyCounts { column, are_classes: false } => {
                format!("the labels in column {column} get the squared loss, but look like counts; if they are, pass ‹loss = poisson›")
            }
            Self::LikelyClasses { column } => {
                format!("the labels in column {column} are taken for amounts, but look like numbered classes; if they are, pass ‹loss = softmax›")
            }
            Self::UntrainedClasses { classes, rows, first } => format!(
                "no training row has the label {}, so the validation rows that have it are left out: {rows}, such as {first}; if files spell one class differently, pass ‹merge›",
                listed(classes)
            ),
            Self::UntrustedClasses { classes } => format!(
                "no trusted row has the label {}, so all training rows that have it will look suspect; add some to ‹validation›, or pass ‹merge› if files spell one class differently",
                listed(classes)
            ),
        })
    }
}

/// With all its digits, so that it can be passed back.
fn number(value: f64) -> String {
    if value == 0.0 || (1e-6..1e16).contains(&value.abs()) {
        value.to_string()
    } else {
        format!("{value:e}")
    }
}

fn of_cells((origin, column, value, count): &Cells) -> String {
    let more = if *count > 1 { format!(" (the first of {count})") } else { String::new() };
    format!("{origin} has {} in column {column}{more}", number(*value))
}

fn missing_flags<'a>(cells: impl Iterator<Item = &'a Cells>) -> String {
    let settings =
        cells.map(|(_, column, value, _)| format!("{column}={}", number(*value))).unique();
    settings.take(SHOWN_PLACES).map(|setting| format!("‹missing = {setting:?}›")).join(" ")
}

fn same_flag<'a>(
    column: &str,
    category: &str,
    others: impl IntoIterator<Item = &'a String>,
) -> String {
    format!("‹same = {:?}›", format!("{column}:{category}={}", others.into_iter().join(",")))
}
