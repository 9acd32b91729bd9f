//! ElaX's workload predictor (Yang et al., section III-B): SSA, then an LSTM of 80 units, then a
//! perceptron that gives several steps at once (equation 1), trained on their RMSE (equation 2).
//!
//! It departs in two ways, both for speed. Adam stands in for plain SGD. And each input may be the
//! mean of several steps, so that 24 inputs cover a day while the outputs stay a minute apart.

use super::ssa::Ssa;
use crate::past::mean;
use candle_core::backprop::GradStore;
use candle_core::{DType, Device, Tensor, Var};
use candle_nn::{AdamW, LSTM, Linear, Module, Optimizer, ParamsAdamW, RNN, VarBuilder};
use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

const UNITS: usize = 80;
const ITERATIONS: u32 = 520;
/// Small enough that every product of matrices stays under the size at which candle's `gemm`
/// takes more threads: 16 × 80 × 320 against 48 × 48 × 256.
const BATCH: usize = 16;
const LEARNING_RATE: f64 = 0.01;
/// Training picks from at most this many windows, so its time does not grow with the history.
const MOST_EXAMPLES: usize = 4096;

#[derive(Debug, thiserror::Error)]
pub enum LstmError {
    #[error("the history is too short for the LSTM")]
    Short,
    #[error("the LSTM failed: {0}")]
    Network(#[from] candle_core::Error),
}

/// The network reads `inputs` means of `pool` steps each, and gives the next `outputs` steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub inputs: usize,
    pub pool: usize,
    pub outputs: usize,
}

impl Shape {
    /// Forecasts the next `steps` from 24 times as many: with an hour's, an hour from a day.
    pub fn ahead(steps: usize) -> Self {
        Self { inputs: 24, pool: steps.max(1), outputs: steps.max(1) }
    }

    /// The steps of history that a forecast needs.
    pub fn reach(self) -> usize {
        self.inputs * self.pool
    }

    /// The inputs at the end of a history. One that is unknown repeats the one before it.
    fn inputs(self, history: &[Option<f64>]) -> Option<Vec<f64>> {
        let steps = &history[history.len().checked_sub(self.reach())?..];
        let pools = steps.chunks(self.pool).map(|pool| mean(pool.iter().flatten().copied()));
        let pools: Vec<_> = pools.collect();
        let mut known = *pools.iter().flatten().next()?;
        Some(
            pools
                .iter()
                .map(|pool| {
                    known = pool.unwrap_or(known);
                    known
                })
                .collect(),
        )
    }

    fn parameters(self) -> [(&'static str, Vec<usize>); 8] {
        [
            ("weight_ih_l0", vec![4 * UNITS, 1]),
            ("weight_hh_l0", vec![4 * UNITS, UNITS]),
            ("bias_ih_l0", vec![4 * UNITS]),
            ("bias_hh_l0", vec![4 * UNITS]),
            ("hidden.weight", vec![UNITS, UNITS]),
            ("hidden.bias", vec![UNITS]),
            ("output.weight", vec![self.outputs, UNITS]),
            ("output.bias", vec![self.outputs]),
        ]
    }
}

/// A trained network.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lstm {
    shape: Shape,
    scale: Scale,
    ssa: Ssa,
    weights: Vec<Vec<f32>>,
}

impl Lstm {
    /// The same history and seed give the same network.
    pub fn train(history: &[Option<f64>], shape: Shape, seed: u64) -> Result<Self, LstmError> {
        let mut training = Training::new(history, shape, seed)?;
        loop {
            if let Some(trained) = training.advance()? {
                return Ok(trained);
            }
        }
    }

    /// The steps that follow the history.
    pub fn forecast(&self, history: &[Option<f64>]) -> Result<Vec<f64>, LstmError> {
        self.forecast_each(&[history])?.pop().flatten().ok_or(LstmError::Short)
    }

    /// The steps that follow each history, where it is long enough.
    pub fn forecast_each(
        &self,
        histories: &[&[Option<f64>]],
    ) -> Result<Vec<Option<Vec<f64>>>, LstmError> {
        let network = Network::new(self.shape, self.tensors()?)?;
        let smooth = |inputs: Vec<f64>| self.ssa.smooth(&self.scale.apply(&inputs));
        let inputs: Vec<_> =
            histories.iter().map(|history| self.shape.inputs(history).map(smooth)).collect();
        let mut outputs = Vec::new();
        for batch in Vec::from_iter(inputs.iter().flatten()).chunks(BATCH) {
            outputs.extend(network.forward(&rows(batch.iter().copied())?)?.to_vec2::<f32>()?);
        }
        let mut outputs = outputs.iter().map(|steps| self.scale.undo(steps));
        Ok(inputs.iter().map(|inputs| inputs.as_ref().and_then(|_| outputs.next())).collect())
    }

    fn tensors(&self) -> candle_core::Result<Vec<Tensor>> {
        let sized = self.weights.iter().zip(self.shape.parameters());
        sized
            .map(|(values, (_, size))| Tensor::from_vec(values.clone(), size, &Device::Cpu))
            .collect()
    }
}

/// Inputs, and the steps that followed them.
type Example = (Vec<f32>, Vec<f32>);

/// A network in training, for a caller that cannot wait for all of it.
pub struct Training {
    lstm: Lstm,
    examples: Vec<Example>,
    variables: Vec<Var>,
    network: Network,
    optimizer: AdamW,
    random: SmallRng,
    done: u32,
}

impl Training {
    pub fn new(history: &[Option<f64>], shape: Shape, seed: u64) -> Result<Self, LstmError> {
        let mut random = SmallRng::seed_from_u64(seed);
        let scale = Scale::of(history).ok_or(LstmError::Short)?;
        let following = |end: usize| history.get(end..end + shape.outputs);
        let complete = |end: &usize| following(*end).is_some_and(|next| !next.contains(&None));
        let ends = (shape.reach()..history.len()).filter(complete);
        let example = |end: usize| {
            let next = Vec::from_iter(following(end)?.iter().flatten().copied());
            Some((scale.apply(&shape.inputs(&history[..end])?), scale.apply(&next)))
        };
        let ends = ends.sample(&mut random, MOST_EXAMPLES);
        let mut examples: Vec<_> = ends.into_iter().filter_map(example).collect();
        if examples.len() < BATCH {
            return Err(LstmError::Short);
        }
        let ssa = Ssa::fit(examples.iter().map(|(inputs, _)| inputs.as_slice()));
        examples.iter_mut().for_each(|(inputs, _)| *inputs = ssa.smooth(inputs));

        let limit = (UNITS as f32).sqrt().recip();
        let weights = shape.parameters().map(|(_, size)| {
            (0..size.iter().product()).map(|_: usize| random.random_range(-limit..limit)).collect()
        });
        let lstm = Lstm { shape, scale, ssa, weights: weights.into() };
        let variables: Vec<_> =
            lstm.tensors()?.iter().map(Var::from_tensor).collect::<Result<_, _>>()?;
        let network =
            Network::new(shape, variables.iter().map(|each| each.as_tensor().clone()).collect())?;
        let optimizer = AdamW::new(variables.clone(), ParamsAdamW::default())?;
        Ok(Self { lstm, examples, variables, network, optimizer, random, done: 0 })
    }

    /// One iteration, of some milliseconds. The last gives the network.
    pub fn advance(&mut self) -> Result<Option<Lstm>, LstmError> {
        let batch: Vec<_> = self.examples.sample(&mut self.random, BATCH).collect();
        let gradients = self.gradients(&batch)?;
        let left = 1.0 - f64::from(self.done) / f64::from(ITERATIONS);
        self.optimizer.set_learning_rate(LEARNING_RATE * left.max(0.0));
        self.optimizer.step(&gradients)?;
        self.done += 1;
        if self.done < ITERATIONS {
            return Ok(None);
        }
        let weights = self.variables.iter().map(|each| each.flatten_all()?.to_vec1());
        Ok(Some(Lstm { weights: weights.collect::<Result<_, _>>()?, ..self.lstm.clone() }))
    }

    /// Of a batch's RMSE. Its halves go through in turn, since the graph is most of the memory.
    fn gradients(&self, batch: &[&Example]) -> candle_core::Result<GradStore> {
        let half = |examples: &[&Example]| {
            let forecast =
                self.network.forward(&rows(examples.iter().map(|(inputs, _)| inputs))?)?;
            let squared =
                candle_nn::loss::mse(&forecast, &rows(examples.iter().map(|(_, next)| next))?)?;
            let mut all = squared.backward()?;
            // A gradient holds on to the graph that it came from.
            let ids: Vec<_> = all.get_ids().copied().collect();
            for id in ids {
                all.get_id(id).map(Tensor::detach).map(|alone| all.insert_id(id, alone));
            }
            Ok::<_, candle_core::Error>((f64::from(squared.to_scalar::<f32>()?), all))
        };
        let (first, second) = batch.split_at(BATCH / 2);
        let ((one, mut gradients), (other, more)) = (half(first)?, half(second)?);
        let rmse = ((one + other) / 2.0 + 1e-9).sqrt();
        for variable in &self.variables {
            if let Some((one, other)) = gradients.get(variable).zip(more.get(variable)) {
                let mean = ((one + other)? / (4.0 * rmse))?;
                gradients.insert(variable, mean);
            }
        }
        Ok(gradients)
    }
}

struct Network {
    memory: LSTM,
    hidden: Linear,
    output: Linear,
}

impl Network {
    fn new(shape: Shape, tensors: Vec<Tensor>) -> candle_core::Result<Self> {
        let names = shape.parameters().map(|(name, _)| name.to_string());
        let named: HashMap<_, _> = names.into_iter().zip(tensors).collect();
        let source = VarBuilder::from_tensors(named, DType::F32, &Device::Cpu);
        Ok(Self {
            hidden: candle_nn::linear(UNITS, UNITS, source.pp("hidden"))?,
            output: candle_nn::linear(UNITS, shape.outputs, source.pp("output"))?,
            memory: candle_nn::lstm(1, UNITS, Default::default(), source)?,
        })
    }

    fn forward(&self, inputs: &Tensor) -> candle_core::Result<Tensor> {
        let (batch, steps) = inputs.dims2()?;
        let mut state = self.memory.zero_state(batch)?;
        for step in 0..steps {
            state = self.memory.step(&inputs.narrow(1, step, 1)?.contiguous()?, &state)?;
        }
        self.output.forward(&self.hidden.forward(state.h())?.relu()?)
    }
}

fn rows<'a>(rows: impl ExactSizeIterator<Item = &'a Vec<f32>>) -> candle_core::Result<Tensor> {
    let count = rows.len();
    Tensor::from_iter(rows.flatten().copied(), &Device::Cpu)?.reshape((count, ()))
}

/// Brings the training data to a mean of 0 and a deviation of 1.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Scale {
    mean: f64,
    deviation: f64,
}

impl Scale {
    fn of(history: &[Option<f64>]) -> Option<Self> {
        let centre = mean(history.iter().flatten().copied())?;
        let variance = mean(history.iter().flatten().map(|load| (load - centre).powi(2)))?;
        Some(Self { mean: centre, deviation: variance.sqrt().max(0.01 * centre).max(1e-9) })
    }

    fn apply(self, loads: &[f64]) -> Vec<f32> {
        loads.iter().map(|load| ((load - self.mean) / self.deviation) as f32).collect()
    }

    fn undo(self, scaled: &[f32]) -> Vec<f64> {
        scaled.iter().map(|each| (f64::from(*each) * self.deviation + self.mean).max(0.0)).collect()
    }
}
