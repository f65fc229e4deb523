//! What a wiretap hears of an additive model's site effects.

use bilevel::data::{DataSettings, Policy, Source};
use bilevel::network::Masking;
use bilevel::problem::{Additive, AdditiveResults, AdditiveSettings, SiteEffects};
use bilevel::{Budget, Network, Run, Status};

use super::tap::{Message, files, overheard};
use crate::support::graph;

struct Study {
    data: DataSettings,
    _folder: tempfile::TempDir,
}

impl Study {
    /// Each site has its own level, and the first has one row with a gap.
    fn new(is_guarded: bool) -> Self {
        let texts = files(
            |_| "a,b,outcome\n",
            |(site, row, [a, b], is_high)| {
                let cell = if (site, row) == (0, 7) { String::new() } else { b.to_string() };
                format!("{a},{cell},{}", [0.0, 1.3, 4.1][site] + a * a + b + f64::from(is_high))
            },
        );
        let (folder, mut data) = (tempfile::tempdir().unwrap(), DataSettings::default());
        let paths = texts.iter().enumerate().map(|(site, text)| {
            let path = folder.path().join(format!("{site}.csv"));
            std::fs::write(&path, text).unwrap();
            path.into()
        });
        (data.source, data.for_additive) = (Source::Files(paths.collect()), true);
        data.policy = is_guarded.then(Policy::default);
        Self { data, _folder: folder }
    }

    fn learn(&self, mut network: Network) -> AdditiveResults {
        let (shards, mut settings) =
            (self.data.deal(0, &mut network).unwrap(), AdditiveSettings::default());
        settings.site_effects = Some(SiteEffects::Intercept);
        let mut problem = Additive::new(shards, &settings, &mut network).unwrap();
        let run = Run::new(&mut problem, network, &Default::default(), &Default::default());
        let outcome = run.unwrap().advance_to(Budget::iterations(60)).unwrap();
        assert_eq!(outcome.status, Status::Converged);
        problem.results(&outcome.x, &outcome.y).unwrap()
    }
}

/// Whether any eight bytes are near a site's effect, its pull on the intercept, or its penalized square.
fn tells(messages: &[Message], own: &AdditiveResults) -> bool {
    let (effect, penalty) =
        (own.model.site_effects()[0].1.effect, own.terms.last().unwrap().penalty);
    let signs = [effect, penalty * effect, penalty * effect * effect];
    let words = messages.iter().flat_map(|message| message.bytes.array_windows());
    let mut numbers = words.map(|&word| f64::from_le_bytes(word));
    numbers.any(|number| signs.iter().any(|sign| ((number / sign).abs() - 1.0).abs() < 1e-7))
}

#[test]
fn apart_they_have_the_same_bits_and_under_masks_no_message_has_a_site_effect() {
    for is_masked in [false, true] {
        let (study, path) = (Study::new(is_masked), graph("path", 3));
        let sites = overheard(&path, is_masked.then_some(1), |network| study.learn(network));
        let mut network = Network::local(path);
        is_masked.then(|| network.simulate_masks());
        let together = study.learn(network);
        for (at, (own, _)) in sites.iter().enumerate() {
            assert!(
                own.model.weights().eq(together.model.weights()) && own.effects == together.effects
            );
            assert_eq!(own.model.sites, together.model.sites[at..=at]);
        }
        let all = Vec::from_iter(sites.iter().flat_map(|site| site.1.clone()));
        assert_eq!(sites.iter().any(|(own, _)| tells(&all, own)), !is_masked);
        let has_open_numbers = all
            .iter()
            .any(|own| own.sent.kind.contains("sums") && own.sent.masking == Masking::Open);
        assert_eq!(has_open_numbers, !is_masked);
        // The Hessian's line for the mark of a single gap would be that row.
        assert_eq!(together.effects.iter().any(|own| own.category.is_some()), !is_masked);
    }
}
