//! The flame graph as a picture. It holds no script, so it is safe wherever images are.

mod canvas;
pub mod diff;
pub mod palette;

use std::io::{self, Write};

use canvas::Canvas;

use super::text::facts;
use crate::profile::{EventId, Profile, analysis::Stacks};

pub fn write(profile: &Profile, event: EventId, out: &mut dyn Write) -> io::Result<()> {
    let stacks = Stacks::new(profile, event);
    let event = &profile.events[event];
    let mut canvas = Canvas::default();
    canvas.heading(&facts::headline(profile, event, &stacks.total));
    let remarks = facts::of_profile(&profile.about);
    for remark in remarks.iter().chain(&facts::thin(&stacks.total)) {
        canvas.remark(remark);
    }
    let blocks = canvas::layout(&stacks);
    canvas.flames(&stacks, &blocks, |index| {
        let symbol = stacks.symbol(blocks[index].symbol);
        (palette::of_symbol(symbol), String::new())
    });
    let shown = |family: &palette::Family| {
        (blocks.iter()).any(|block| palette::Family::of(stacks.symbol(block.symbol)) == *family)
    };
    let families = palette::Family::ALL.into_iter().filter(shown);
    canvas.legend(families.map(|family| (family.colour(0.5), family.name())));
    canvas.write(out)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use crate::profile::analysis::example::{self, EVENT};

    fn drawn(stacks: &[(&str, u64)]) -> String {
        let mut svg = Vec::new();
        super::write(&example::profile(stacks), EVENT, &mut svg).unwrap();
        String::from_utf8(svg).unwrap()
    }

    #[test]
    fn widths_are_in_proportion_and_markup_stays_text() {
        let svg = drawn(&[("a<b>&\"\0\u{1b}\u{ffff}", 1), ("c", 3)]);
        let document = roxmltree::Document::parse(&svg).unwrap();
        let width = |name: &str| -> f64 {
            let mut titles = document.descendants().filter(|n| n.has_tag_name("title"));
            let title = titles.find(|n| n.text().unwrap().starts_with(name));
            let rect = title.unwrap().next_sibling_element().unwrap();
            rect.attribute("width").unwrap().parse().unwrap()
        };
        assert_eq!(3.0 * width("a<b>&\"\\u{0}\\u{1b}"), width("c\n"));
    }

    #[test]
    fn a_stack_too_deep_to_draw_is_cut_and_says_so() {
        let svg = drawn(&[(&"f;g;".repeat(50_000), 1)]);
        assert!(svg.contains("Only the first 2,048 levels"));
        assert!(svg.len() < 1 << 20);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_names_give_valid_xml(name in prop::collection::vec(any::<char>(), 0..60), count in 0..40_u64) {
            let svg = drawn(&[(&String::from_iter(name), count), ("rest", 100)]);
            prop_assert!(roxmltree::Document::parse(&svg).is_ok());
        }
    }
}
