mod estimates;
mod guard;
mod mfac;
mod units;
