//! From the kernel side's sums for each call site to a call graph.

use std::collections::BTreeMap;

use profiler_common::{calls::Site, trace::latency};
use rustc_hash::FxHashMap;

use super::SITE_LABEL;
use crate::profile::{
    FrameId, LabelValue, Profile,
    call_graph::{CallGraph, Caller, Edge, Function, Sums},
};

/// For a caller outside any code, as that of `_start` is. The word is gprof's.
const SPONTANEOUS: &str = "<spontaneous>";
const UNKNOWN: &str = "[unknown]";

/// An object's path, and a function's name as stacks give it.
type Place = (String, String);

/// The callee and caller at each site, by its number.
#[derive(Default)]
pub struct SitePlaces(FxHashMap<u64, [Place; 2]>);

impl SitePlaces {
    /// Moves the samples that show where sites are out of `slice`.
    pub fn take_from(&mut self, slice: &mut Profile) {
        let mut samples = std::mem::take(&mut slice.samples);
        samples.retain(|sample| {
            let Some(LabelValue::Number(site)) = slice.label(sample.labels, SITE_LABEL) else {
                return true;
            };
            if let [callee, caller] = *slice.stacks[sample.stack] {
                let places = [callee, caller].map(|frame| place(slice, frame));
                self.0.insert(site as u64, places);
            }
            false
        });
        slice.samples = samples;
    }
}

fn place(profile: &Profile, frame: FrameId) -> Place {
    let frame = &profile.frames[frame];
    let path = frame.object.map_or("", |id| &profile.objects[id].path);
    let name = match frame.lines.last() {
        Some(line) if path != "[unmapped]" => profile.function_name(line.function),
        _ => SPONTANEOUS,
    };
    (path.to_owned(), name.trim_end_matches(".cold").to_owned())
}

impl Sums {
    fn add(&mut self, site: &Site) {
        self.calls += site.calls;
        self.self_ns += site.self_ns;
        self.total_ns += site.total_ns;
        self.unfinished += site.unfinished;
    }
}

impl Function {
    fn set_latencies(&mut self, buckets: &[u64; latency::BUCKETS]) {
        let returned: u64 = buckets.iter().sum();
        let timed = returned + self.sums.unfinished;
        self.untimed = self.sums.calls.saturating_sub(timed);
        // A bucket's middle can lie beyond all that there was.
        let latency = |percent| percentile(buckets, percent).min(self.sums.total_ns);
        self.latencies_ns = (returned > 0).then(|| [50, 90, 99].map(latency));
    }
}

fn percentile(buckets: &[u64], percent: u64) -> u64 {
    let (rank, mut seen) = ((buckets.iter().sum::<u64>() * percent).div_ceil(100), 0);
    let bucket = buckets.iter().position(|count| {
        seen += count;
        seen >= rank
    });
    let bucket = bucket.unwrap_or(0) as u32;
    latency::lower_bound(bucket).midpoint(latency::lower_bound(bucket + 1))
}

impl CallGraph {
    /// A site's function is a position in `functions`, and so in `latencies`.
    pub(super) fn new(
        mut functions: Vec<Function>,
        latencies: &[[u64; latency::BUCKETS]],
        sites: &[Site],
        places: &SitePlaces,
    ) -> Self {
        let sites = (0..).zip(sites).filter(|(_, site)| site.calls > 0);
        let sites: Vec<_> = (sites.filter(|(_, site)| site.function < functions.len() as u64))
            .map(|(number, site)| (site, site.function as usize, places.0.get(&number)))
            .collect();
        for &(site, function, _) in &sites {
            functions[function].sums.add(site);
        }
        for (function, buckets) in functions.iter_mut().zip(latencies) {
            // If an exception left the outermost call, only the calls within it were timed.
            function.sums.total_ns = function.sums.total_ns.max(function.sums.self_ns);
            function.set_latencies(buckets);
        }
        let mut order: Vec<_> = (0..functions.len()).collect();
        order.sort_by_key(|&index| {
            let Function { sums, name, .. } = &functions[index];
            (std::cmp::Reverse((sums.self_ns, sums.calls)), name)
        });
        let mut rank = vec![0; order.len()];
        (order.iter().enumerate()).for_each(|(position, &index)| rank[index] = position);

        // Stacks may know a function by another of its names than the one that was asked for.
        let mut probed = FxHashMap::default();
        for &(_, function, places) in &sites {
            if let Some([callee, _]) = places
                && (functions[function].name == callee.1 || !probed.contains_key(callee))
            {
                probed.insert(callee, rank[function]);
            }
        }
        let by_name: FxHashMap<_, _> = (functions.iter().zip(&rank))
            .map(|(function, &rank)| ((&*function.object, &*function.name), rank))
            .collect();
        let caller = |place: &Place| {
            let object = place.0.rsplit('/').next().unwrap_or_default();
            let known = probed.get(place).or(by_name.get(&(object, &place.1)));
            known.map_or_else(|| Caller::Other(place.1.clone()), |&at| Caller::Probed(at))
        };
        let mut edges = BTreeMap::<_, Sums>::new();
        for &(site, function, places) in &sites {
            let caller = places.map_or(Caller::Other(UNKNOWN.into()), |[_, place]| caller(place));
            edges.entry((rank[function], caller)).or_default().add(site);
        }
        let edge = |((callee, caller), sums)| Edge {
            caller,
            callee,
            sums,
        };
        Self {
            edges: edges.into_iter().map(edge).collect(),
            functions: order.iter().map(|&at| functions[at].clone()).collect(),
        }
    }
}
