//! The keys that masks are made from.

use super::support::{Bench, NAMES};
use crate::site::secrets::{Offers, derive, draw};
use crate::site::state::Shared;
use crate::site::{Federation, SiteError};

fn sites(bench: &Bench, change: impl Fn(&mut Federation)) -> [Shared; 3] {
    let mut federation = bench.federation.clone();
    change(&mut federation);
    [0, 1, 2].map(|at| {
        Shared::new(federation.clone(), NAMES[at], &bench.keys[at], Box::new(drop)).unwrap()
    })
}

/// Each site's secrets, if the offers are changed so on their way to it.
fn secrets(
    sites: &[Shared; 3],
    change: impl Fn(usize, &mut Offers),
) -> Vec<Result<Vec<[u8; 32]>, SiteError>> {
    let (private, offers): (Vec<_>, Vec<_>) = sites.iter().map(|site| draw(site).unwrap()).unzip();
    let offers: Offers = NAMES.map(String::from).into_iter().zip(offers).collect();
    let of_site = |(site, private): (&Shared, _)| {
        let mut offers = offers.clone();
        change(site.agent, &mut offers);
        derive(site, private, &offers)
    };
    sites.iter().zip(private).map(of_site).collect()
}

#[test]
fn each_pair_has_a_secret_of_its_own_and_a_new_one_each_time() {
    let (sites, mut seen) =
        (sites(&Bench::new("path", 3), |_| ()), std::collections::HashSet::new());
    for _ in 0..2 {
        let all: Vec<_> = secrets(&sites, |_, _| ()).into_iter().map(Result::unwrap).collect();
        for (one, other) in [(0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2)] {
            assert!(all[one][other] == all[other][one] && seen.insert(all[one][other]));
        }
    }
}

#[test]
fn keys_that_their_site_has_not_signed_for_this_federation_are_refused() {
    let bench = Bench::new("path", 3);
    let (honest, elsewhere) = (
        sites(&bench, |_| ()),
        sites(&bench, |all| drop(all.settings.insert("seed".into(), "1".into()))),
    );
    let put = |offers: &mut Offers, site: &Shared| {
        drop(offers.insert("cedar".into(), draw(site).unwrap().1))
    };
    let changes: [&dyn Fn(&mut Offers); 4] = [
        &|offers| offers.get_mut("cedar").unwrap().keys[0] ^= 1,
        &|offers| drop(offers.remove("cedar")),
        &|offers| put(offers, &honest[1]),
        &|offers| put(offers, &elsewhere[2]),
    ];
    for change in changes {
        let refused = secrets(&honest, |_, offers| change(offers)).swap_remove(0);
        assert!(matches!(refused, Err(SiteError::ForgedKeys { site }) if site == "cedar"));
    }
    // An offer of an earlier run is signed, but then no secret of the site that has got it fits.
    let all = secrets(&honest, |site, offers| {
        if site == 0 {
            put(offers, &honest[2])
        }
    });
    assert_ne!(all[0].as_ref().unwrap()[1], all[1].as_ref().unwrap()[0]);
}
