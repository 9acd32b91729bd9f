//! Fuzz targets. Each gives any bytes to a parser, hands what comes out to the code that would use
//! it, and panics if a promise is broken.

mod config;
mod gossip;
mod journal;
mod protocols;
mod script;
mod traces;

pub struct Target {
    pub name: &'static str,
    /// Returns whether the input was understood.
    pub run: fn(&[u8]) -> bool,
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub static TARGETS: [Target; 5] = [
    Target { name: "protocols", run: protocols::run, seeds: protocols::seeds },
    Target { name: "config", run: config::run, seeds: config::seeds },
    Target { name: "traces", run: traces::run, seeds: traces::seeds },
    Target { name: "journal", run: journal::run, seeds: journal::seeds },
    Target { name: "gossip", run: gossip::run, seeds: gossip::seeds },
];

#[cfg(test)]
mod tests {
    /// A seed that a change of format has left behind would leave its parser unfuzzed.
    #[test]
    fn every_seed_is_understood() {
        for target in &super::TARGETS {
            let seeds = (target.seeds)();
            let refused = seeds.iter().find(|seed| !(target.run)(seed));
            let refused = refused.map(|seed| seed.escape_ascii().to_string());
            assert!(!seeds.is_empty() && refused.is_none(), "{}: {refused:?}", target.name);
        }
    }
}
