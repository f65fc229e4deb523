//! The data sets that are fetched by name, with their publishers' addresses and checksums.

use std::path::Path;

use crate::store::WORK;
use crate::store::names::CONFIG;

pub(crate) struct DataSet {
    pub(crate) name: &'static str,
    /// The folder that holds the files.
    pub(super) address: &'static str,
    pub(super) packing: Packing,
    /// Each with its MD5, which is what the publishers give.
    pub(super) files: &'static [(&'static str, &'static str)],
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Packing {
    /// Kept as it is. The checksum is of the unzipped bytes, since mirrors compress them anew.
    Gzip,
    TarGzip,
    Zip,
}

const CATALOG: [DataSet; 4] = [
    DataSet {
        name: "mnist",
        // The authors' own page no longer serves the files, and the CVDF hosts them by their leave.
        address: "https://storage.googleapis.com/cvdf-datasets/mnist",
        packing: Packing::Gzip,
        files: &[
            ("train-images-idx3-ubyte.gz", "6bbc9ace898e44ae57da46a324031adb"),
            ("train-labels-idx1-ubyte.gz", "a25bea736e30d166cdddb491f175f624"),
            ("t10k-images-idx3-ubyte.gz", "2646ac647ad5339dbf082846283269ea"),
            ("t10k-labels-idx1-ubyte.gz", "27ae3e4e09519cfbb04c329615203637"),
        ],
    },
    DataSet {
        name: "fashion-mnist",
        address: "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion",
        packing: Packing::Gzip,
        files: &[
            ("train-images-idx3-ubyte.gz", "f4a8712d7a061bf5bd6d2ca38dc4d50a"),
            ("train-labels-idx1-ubyte.gz", "9018921c3c673c538a1fc5bad174d6f9"),
            ("t10k-images-idx3-ubyte.gz", "8181f5470baa50b63fa0f6fddb340f0a"),
            ("t10k-labels-idx1-ubyte.gz", "15d484375f8d13e6eb1aabb0c3f46965"),
        ],
    },
    DataSet {
        name: "cifar-10",
        address: "https://www.cs.toronto.edu/~kriz",
        packing: Packing::TarGzip,
        files: &[("cifar-10-binary.tar.gz", "c32a1d4ab5d03f1284b67883e8d87530")],
    },
    DataSet {
        name: "omniglot",
        address: "https://raw.githubusercontent.com/brendenlake/omniglot/master/python",
        packing: Packing::Zip,
        files: &[
            ("images_background.zip", "68d2efa1b9178cc56df9314c21c6e718"),
            ("images_evaluation.zip", "6b91aef0f799c5bb55b94e3f2daec811"),
        ],
    },
];

impl DataSet {
    /// A file or folder of that name in `folder` comes first, unless it holds a run's results.
    pub(crate) fn meant_by(name: &Path, folder: &Path) -> Option<&'static Self> {
        let path = folder.join(name);
        let is_local = path.exists() && ![CONFIG, WORK].iter().any(|mark| path.join(mark).exists());
        CATALOG.iter().find(|set| name.as_os_str() == set.name && !is_local)
    }

    /// Whether its images are in IDX files, which linear models can learn from.
    pub(crate) fn is_idx(&self) -> bool {
        self.packing == Packing::Gzip
    }
}
