//! All that is not a sum, and may still leave an agent whose sums are masked.

/// What an [announcement](super::Network::announce) is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Topic {
    /// The public halves of the keys that masks are made from.
    Keys,
    /// Whether a run begins anew, under which penalty, and which rounds have been saved.
    Progress,
    /// The names and order of columns, and whether each holds numbers or text.
    Columns,
    /// The names of categories.
    Categories,
    /// Whether labels are classes or amounts, and the names of classes.
    Classes,
    /// The indices of the features that sparse rows have.
    Features,
    /// The form and width of rows, the lengths of x and y, and a digest of the bounds on x.
    Shapes,
    /// The agent, variable and round of a number that is not finite.
    Faults,
}

impl Topic {
    pub(super) fn kind(self) -> &'static str {
        match self {
            Self::Keys => "public keys",
            Self::Progress => "progress",
            Self::Columns => "columns",
            Self::Categories => "categories",
            Self::Classes => "classes",
            Self::Features => "features in use",
            Self::Shapes => "shapes",
            Self::Faults => "faults",
        }
    }
}
