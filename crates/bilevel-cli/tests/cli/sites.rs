//! `bilevel node`, with each site a process on loopback.

use std::net::TcpListener;

use crate::support::{Process, Sandbox, site_table, tensor, wait_until};

pub(crate) const NAMES: [&str; 5] = ["ash", "birch", "cedar", "elm", "fir"];

/// Writes keys and `federation.toml`, which starts with `head`.
pub(crate) fn federation(sites: usize, head: &str) -> Sandbox {
    let (sandbox, mut text, mut listeners) = (Sandbox::new(), head.to_owned(), Vec::new());
    for name in &NAMES[..sites] {
        listeners.push(TcpListener::bind("127.0.0.1:0").unwrap());
        let address = listeners.last().unwrap().local_addr().unwrap().to_string();
        let advice = sandbox.succeeds(&format!("node keygen {name}"));
        text += &format!(
            "\n{}",
            advice[advice.find("[[site]]").unwrap()..].replace("HOST:PORT", &address)
        );
    }
    sandbox.write("federation.toml", text);
    sandbox
}

pub(crate) fn site(sandbox: &Sandbox, name: &str, flags: &str) -> Process {
    sandbox.start(&format!(
        "node --federation federation.toml --name {name} --out {name} --threads 1 {flags}"
    ))
}

#[test]
fn five_sites_equal_one_process() {
    let sandbox = Sandbox::new();
    sandbox.succeeds("node demo");
    let alone = sandbox.model_of("run --secure-sums");
    for folder in (1..=5).map(|site| format!("demo/site-{site}")) {
        assert!(sandbox.model_in(&folder) == alone);
        assert_eq!(sandbox.history_in(&folder), sandbox.history_in("model"));
    }
    sandbox.refuses("node demo", &["an earlier demo"]);
}

#[test]
fn each_site_has_its_own_file_and_ends_with_its_own_private_x() {
    let head = "edges = [['ash', 'cedar'], ['cedar', 'birch']]\n[settings]\nproblem = 'cleaning'\ntest-fraction = 0.2";
    let sandbox = federation(3, head);
    (0..3).for_each(|at| _ = sandbox.write(&format!("{}.csv", NAMES[at]), site_table(at)));
    sandbox.write("odd.csv", site_table(1).replace(',', ";"));
    // A second start with a larger budget goes on from the first.
    for rounds in [70, 150] {
        let files =
            [("ash", "ash.csv"), ("birch", "odd.csv --delimiter ;"), ("cedar", "cedar.csv")];
        let sites = files
            .map(|(name, file)| site(&sandbox, name, &format!("--train {file} --rounds {rounds}")));
        sites.into_iter().for_each(|process| drop(process.exits(0)));
    }
    assert_eq!(sandbox.json("birch/summary.json")["resumed_from"], 70);

    let flags = "--problem cleaning --test-fraction 0.2 --topology edges:0-2,2-1 --rounds 150";
    let alone = sandbox.model_of(&format!("run --train ash.csv birch.csv cedar.csv {flags}"));
    let models = NAMES[..3].iter().map(|name| sandbox.model_in(name));
    assert!(models.clone().all(|file| tensor(&file, "y") == tensor(&alone, "y")));
    assert_eq!(models.flat_map(|file| tensor(&file, "x")).collect::<Vec<_>>(), tensor(&alone, "x"));
    assert!(!sandbox.read("ash/suspects.csv").contains("cedar.csv"));
}

#[test]
fn a_killed_site_rejoins_and_no_bit_changes() {
    let sandbox = federation(5, "[settings]\ntolerance = 0\nrounds = 3000\ncheckpoint_every = 50");
    // A site that is restarted by its first command does not overwrite what the others go on with.
    let mut sites = Vec::from(NAMES.map(|name| site(&sandbox, name, "--overwrite")));
    for (victim, round) in [(2, 150), (0, 500)] {
        sandbox.reaches(NAMES[victim], round);
        drop(sites.remove(victim));
        sites.insert(victim, site(&sandbox, NAMES[victim], "--overwrite"));
    }
    let logs: Vec<_> = sites.into_iter().map(|process| process.exits(0)).collect();
    assert!(logs[1].contains("cedar has restarted") && logs[3].contains("going back"), "{logs:#?}");
    let alone = sandbox.model_of("run --tolerance 0 --rounds 3000");
    for name in NAMES {
        assert!(sandbox.model_in(name) == alone);
        assert!(
            sandbox.json(&format!("{name}/summary.json"))["resumed_from"].as_u64() >= Some(450)
        );
    }
}

#[test]
#[cfg(unix)]
fn when_a_site_stays_away_all_save_and_name_it() {
    let head = "timeout = 4\n[settings]\ntopology = 'path'\ntolerance = 0\nrounds = 1000000000";
    let sandbox = federation(3, head);
    let start = |flags: &str| ["ash", "birch", "cedar"].map(|name| site(&sandbox, name, flags));
    let [ash, birch, cedar] = start("");
    sandbox.reaches("cedar", 200);
    cedar.signal("STOP");
    for (name, process) in [("ash", ash), ("birch", birch)] {
        assert!(process.exits(1).contains("cedar has been silent for 4s"));
        assert_eq!(sandbox.json(&format!("{name}/summary.json"))["status"], "interrupted");
        assert!(tensor(&sandbox.model_in(name), "y").iter().any(|&weight| weight != 0.0));
    }
    drop(cedar);

    // A signal to one site stops all in one round.
    let reached = sandbox.json("ash/summary.json")["rounds"].as_u64().unwrap();
    let sites = start("");
    sandbox.reaches("cedar", 2 * reached + 200);
    sites[0].signal("TERM");
    sites.into_iter().for_each(|process| assert!(process.exits(1).contains("error: interrupted")));
    let rounds = sandbox.json("cedar/summary.json")["rounds"].as_u64().unwrap() + 30;
    start(&format!("--rounds {rounds}")).into_iter().for_each(|process| drop(process.exits(0)));
    let alone = sandbox
        .model_of(&format!("run --agents 3 --topology path --tolerance 0 --rounds {rounds}"));
    assert!(sandbox.model_in("birch") == alone);
}

#[test]
fn unequal_settings_and_a_bad_file_stop_both_sites() {
    let sandbox = federation(2, "");
    for process in [site(&sandbox, "ash", "--rounds 5"), site(&sandbox, "birch", "--rounds 6")] {
        let message = process.exits(2);
        assert!(
            ["rounds is", "5 at ash", "6 at birch"].iter().all(|part| message.contains(part)),
            "{message}"
        );
    }
    sandbox
        .write("good.csv", site_table(0))
        .write("bad.csv", site_table(1) + "secret,north,1,ill\n");
    let [ash, birch] =
        [site(&sandbox, "ash", "--train good.csv"), site(&sandbox, "birch", "--train bad.csv")];
    assert!(birch.exits(2).contains("secret"));
    let message = ash.exits(1);
    assert!(message.contains("birch has failed") && !message.contains("secret"), "{message}");
}

#[test]
fn a_mistake_at_one_site_destroys_no_results() {
    let sandbox = federation(2, "");
    let both =
        |flags: [&str; 2]| [site(&sandbox, "ash", flags[0]), site(&sandbox, "birch", flags[1])];
    sandbox.write("a.csv", site_table(0)).write("b.csv", site_table(1));
    both(["--train a.csv", "--train b.csv"]).into_iter().for_each(|process| drop(process.exits(0)));
    let model = sandbox.model_in("ash");

    let [ash, birch] = both(["--train a.csv --overwrite", "--train typo.csv --overwrite"]);
    assert!(birch.exits(2).contains("typo.csv") && ash.exits(1).contains("birch has failed"));
    for mut process in both(["--train a.csv", "--train b.csv --out typo"]) {
        assert!(process.ends().1.contains("birch has no checkpoint of round"));
    }
    assert!(sandbox.model_in("ash") == model && sandbox.model_in("birch") == model);

    let [ash, birch] = both(["--train b.csv --overwrite", "--train a.csv --overwrite"]);
    drop([ash.exits(0), birch.exits(0)]);
    assert!(sandbox.model_in("ash") != model);
}

#[test]
#[cfg(unix)]
fn a_signal_to_the_demo_saves_every_site() {
    let sandbox = Sandbox::new();
    let demo = sandbox.start("node demo --agents 2 --tolerance 0 --rounds 1000000000");
    sandbox.reaches("demo/site-2", 100);
    demo.signal("TERM");
    demo.exits(1);
    assert_eq!(sandbox.json("demo/site-2/summary.json")["status"], "interrupted");
}

#[test]
#[cfg(unix)]
fn the_sites_of_a_killed_demo_save_and_end() {
    let sandbox = Sandbox::new();
    // The budget only ends sites that a failure here would leave behind.
    let demo = sandbox.start("node demo --agents 2 --tolerance 0 --rounds 30000");
    sandbox.reaches("demo/site-2", 100);
    drop(demo);
    for summary in ["demo/site-1/summary.json", "demo/site-2/summary.json"] {
        sandbox.awaits(summary);
        assert_eq!(sandbox.json(summary)["status"], "interrupted");
    }
}

#[test]
fn a_demo_keeps_a_federation_file_that_it_did_not_write() {
    let sandbox = federation(2, "# Our study");
    let text = sandbox.read("federation.toml");
    sandbox.succeeds("node demo --agents 2 --rounds 1 --out . --overwrite");
    sandbox.succeeds("node demo --agents 2 --rounds 2 --out . --overwrite");
    assert_eq!(sandbox.read("federation.kept-1.toml"), text);
    assert!(!sandbox.path("federation.kept-2.toml").exists());
}

#[test]
fn two_sites_cannot_share_a_folder() {
    let sandbox = federation(2, "[settings]\nrounds = 5");
    let mut both = ["ash", "birch"].map(|name| site(&sandbox, name, "--out shared"));
    wait_until("a refusal", || both.iter_mut().any(|process| !process.is_running()));
    let refused = usize::from(both[0].is_running());
    let (status, message) = both[refused].ends();
    assert!(status == Some(2) && message.contains("each site needs its own --out"), "{message}");
    site(&sandbox, NAMES[refused], "").exits(0);
    assert_eq!(both[1 - refused].ends().0, Some(0));
}

#[test]
#[cfg(unix)]
fn a_second_copy_of_a_site_is_turned_away_and_the_first_goes_on() {
    let sandbox = federation(3, "[settings]\ntolerance = 0\nrounds = 1000000000");
    let sites = ["ash", "birch", "cedar"].map(|name| site(&sandbox, name, ""));
    sandbox.reaches("cedar", 100);
    assert!(site(&sandbox, "birch", "--out copy").exits(1).contains("running already"));
    // For the last, its address leads nowhere, as behind NAT, so only its neighbours can tell.
    let text = sandbox.read("federation.toml");
    let address = text.lines().rfind(|line| line.starts_with("address")).unwrap();
    sandbox.write("nat.toml", text.replace(address, "address = '127.0.0.1:1'"));
    for (name, flags) in [("cedar", "--federation nat.toml"), ("birch", "--rounds 7"), ("ash", "")]
    {
        let file = if flags.contains("nat") { "" } else { "--federation federation.toml" };
        let line = format!("node {file} --name {name} --out copy --listen 127.0.0.1:0 {flags}");
        let message = sandbox.start(&line).exits(2);
        assert!(message.contains(&format!("{name} is running already")), "{message}");
    }
    sandbox.reaches("cedar", sandbox.newest_round("cedar").unwrap() + 100);
    sites[0].signal("TERM");
    for log in sites.map(|process| process.exits(1)) {
        assert!(log.contains("error: interrupted") && !log.contains("going back"), "{log}");
    }
}

#[test]
fn a_site_that_cannot_bind_its_public_address_is_told_of_listen() {
    let sandbox = federation(2, "");
    // The address is reserved for documentation, so no machine has it.
    sandbox.write(
        "federation.toml",
        sandbox.read("federation.toml").replacen("127.0.0.1", "192.0.2.1", 1),
    );
    assert!(site(&sandbox, "ash", "").exits(1).contains("pass --listen 0.0.0.0:"));
}

#[test]
fn a_federation_file_that_cannot_be_meant_is_refused() {
    let sandbox = federation(2, "");
    let (sites, line) =
        (sandbox.read("federation.toml"), "node --federation other.toml --out out --name");
    for (head, name, cause) in [
        ("", "oak", "the sites are ash, birch"),
        ("", "ash --key birch.key", "not the key of its certificate"),
        ("", "ash --solver dbo", "put it under [settings]"),
        ("rounds = 5", "ash", "unknown field `rounds`"),
        ("format_version = 3", "ash", "format version 3"),
        ("edges = [['ash', 'oak']]", "ash", "unknown site \"oak\""),
        ("[settings]\ntrain = 'rows.csv'", "ash", "each site gives its own, by --train"),
    ] {
        sandbox.write("other.toml", format!("{head}{sites}"));
        sandbox.refuses(&format!("{line} {name}"), &[cause]);
    }
    sandbox.write("other.toml", sites.replace("birch.crt", "birch.key"));
    sandbox.refuses(&format!("{line} ash"), &["holds a private key"]);
    sandbox.refuses("node keygen ash", &["never replaced"]);
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&sandbox.path("ash.key").metadata().unwrap()) & 0o777,
        0o600
    );
}
