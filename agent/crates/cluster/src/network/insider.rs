//! What one who holds the key can do: read the packets on the network, and seal any bytes.

use super::Network;
use crate::seal::{ANYONE, Seal};
use rand::RngExt;

impl Network {
    /// Takes a step, and returns each message that was delivered in it, with its machine.
    pub fn overhear_step(&mut self) -> Vec<(usize, Vec<u8>)> {
        self.tapped = Some(Vec::new());
        self.step();
        let open = |(to, packet): (usize, Vec<u8>)| {
            let mut seal = Seal::new(self.settings.keys.clone(), self.machines[to].run);
            Some((to, seal.open(&packet)?.message))
        };
        self.tapped.take().into_iter().flatten().filter_map(open).collect()
    }

    /// Seals a message and delivers it at once. A greeting is sealed for anyone.
    pub fn inject(&mut self, to: usize, message: &[u8], greeting: bool) {
        let mut seal = Seal::new(self.settings.keys.clone(), self.random.random());
        let packet = seal.close(if greeting { ANYONE } else { self.machines[to].run }, message);
        self.act(to, |peer, now| packet.iter().for_each(|packet| peer.receive(now, packet)));
    }
}
