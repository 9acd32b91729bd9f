//! Lets aya carry the map layouts, which `abi` has shown to be plain data.
#![expect(unsafe_code, reason = "aya has its own marker trait for plain data")]

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Plain<T>(pub T);

// SAFETY: `bytemuck::Pod` promises all that `aya::Pod` asks: no padding, and any bytes are valid.
unsafe impl<T: bytemuck::Pod> aya::Pod for Plain<T> {}
