"""The commands whose results are recorded. Those joined by & run side by side."""

SHORT = "--precision f64 --rounds 40 --score-every 20"
TABLE = "--ignore id,clinic,stay --missing unknown"
SPARSE = "--train sparse.svm --zero-based --agents 3"
META = "--problem meta --width 1 --features 4 --ways 2 --shots 3 --tasks 4 --test-tasks 4"
SITE = "node --federation federation.toml --name {0} --key {0}.key --train {0}.csv --out {0} {1}"
FEW = "--solver adasdbo --rounds 6 --precision f64 --out out"

# They make the stored folders.
STORED = [
    f"run {SPARSE} {SHORT} --out logistic",
    f"run --train both.csv {TABLE} --agents 2 {SHORT} --solver adasdbo --out softmax",
    (
        "run --train both.csv --ignore id,clinic,outcome --missing unknown --agents 2"
        f" {SHORT} --solver sldbo --out squared"
    ),
    (
        f"run --train ash.csv birch.csv {TABLE} --categorical stage --merge ill=frail"
        " --test-fraction 0.2 --rounds 12 --score-every 20 --out categories"
    ),
    f"run --problem cleaning {SPARSE} --corrupt 0.2 {SHORT} --out cleaning",
    f"run {META} --agents 2 --precision f64 --iterations 3 --out meta",
    " & ".join(SITE.format(name, "") for name in ("ash", "birch")),
]
# It is killed once that file is there.
HALF_FINISHED = (
    (
        f"compare {SPARSE} --precision f64 --solver adasdbo,sldbo --seed 0,1 --rounds 3000"
        " --score-every 1500 --threads 1 --out comparison"
    ),
    "comparison/finished/run-1.toml",
)

# Each starts from the inputs and the stored folders.
REPLAYED = [
    *(
        f"run --resume {folder} --rounds 70"
        for folder in ("logistic", "softmax", "squared", "cleaning")
    ),
    "run --resume categories --rounds 18",
    "run --resume meta --iterations 6",
    " & ".join(SITE.format(name, "--rounds 70") for name in ("ash", "birch")),
    "compare --resume comparison",
    "run --config softmax/config.toml --out out",
    "run --config squared/config.toml --out out",
    "compare --config comparison/config.toml --rounds 4 --out out",
    "predict logistic trusted.svm --probabilities --zero-based --format libsvm",
    "predict cleaning trusted.svm --probabilities",
    "predict softmax new.csv --probabilities --keep id,ward --missing 1",
    "predict squared/model.safetensors new.csv",
    "predict categories new.csv --probabilities",
    "predict ash new.csv --probabilities",
    "predict logistic german.txt --skip-lines 1 --header no --delimiter ; --decimal comma",
    "predict meta stripes --examples stripes",
    # Between them, these give every flag a value that shows in the results.
    "run --config keys.toml",
    (
        f"run --train both.csv --site clinic --label outcome --ignore id,stay --missing unknown {FEW}"
        " --penalty per-feature --scale rms --no-intercept --x0 -1 --loss softmax --device cpu"
    ),
    (
        f"run --data german.txt --format csv --skip-lines 1 --header no --delimiter ; {FEW}"
        " --decimal comma --partition sorted --agents 4 --topology graph.txt --batch 3 --seed 5"
    ),
    (
        f"run {SPARSE} --validation trusted.svm --test trusted.svm --train-rows 40 {FEW}"
        " --validation-rows 12 --schedule matching --drop 0.2 --tolerance 0 --set gamma=0.3"
    ),
    f"run --problem cleaning {SPARSE} --ridge 0.1 --corrupt 0.3 --checkpoint-every 2 {FEW}",
    (
        f"run --data synthetic --features 3 --heterogeneity 2 --train-rows 50 {FEW} --threads 1"
        " --engine local --overwrite --json --mirror http://127.0.0.1:1"
    ),
    f"run {META} --architecture mlp --image-size 6 --shift 1 --batch 2 {FEW}",
    "run --problem quadratic --data quadratic.json --solver mdbo --iterations 9 --out out",
    "run --problem quadratic --data quadratic.json --solver sldbo --set step_y=1e300 --out out",
    "compare --config plan.toml --precision f64 --out out",
    f"compare {SPARSE} --solvers sldbo,d-soba --seeds 1,2 --steps 0.1 --rounds 3 --json",
    f"compare {SPARSE} --solver adasdbo --step 0.5,2 --agents 2,4 --rounds 3 --json",
    "graph --topology random:0.6 --agents 6 --seed 3 --json",
    "node demo --sites 2 --solver adasdbo --rounds 4 --timeout 60 --out out",
]
