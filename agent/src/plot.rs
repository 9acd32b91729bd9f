//! Latency and limit over time, as SVG.

use anyhow::Result;
use plotters::prelude::*;
use std::time::Duration;
use trimtab_control::{Millis, Slo};
use trimtab_sim::Record;

const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];
const GREY: RGBColor = RGBColor(130, 130, 130);
const POINTS: u32 = 300;

type Line = (String, RGBColor, Vec<(f64, f64)>);

/// Draws the first six runs, which share a load.
pub fn draw(title: &str, slo: Slo, runs: &[(&str, &Record)]) -> Result<String> {
    let Some((_, first)) = runs.first() else { return Ok(String::new()) };
    let (seconds, step) =
        (first.span.as_secs_f64(), (first.span / POINTS).max(Duration::from_secs(1)));
    let middle = |index: usize| (index as f64 + 0.5) * step.as_secs_f64();
    let target = Millis::from(slo.target).0;
    let mut latencies: Vec<Line> =
        vec![("target".into(), GREY, vec![(0.0, target), (seconds, target)])];
    let mut limits: Vec<Line> = vec![(
        "demand".into(),
        GREY,
        demand(first, step)
            .into_iter()
            .enumerate()
            .map(|(at, cores)| (middle(at), cores))
            .collect(),
    )];
    let peak = limits[0].2.iter().map(|(_, cores)| *cores).fold(0.01, f64::max);
    for ((name, record), colour) in runs.iter().zip(COLOURS) {
        let windows = record.windows(slo.statistic, step).into_iter().enumerate();
        latencies.push((
            (*name).into(),
            colour,
            windows
                .filter_map(|(at, latency)| Some((middle(at), Millis::from(latency?).0)))
                .collect(),
        ));
        let corners = record
            .limits()
            .flat_map(|(from, to, cores)| [from, to].map(|at| (at.as_secs_f64(), cores)));
        limits.push(((*name).into(), colour, corners.collect()));
    }
    let mut svg = String::new();
    {
        let page = SVGBackend::with_string(&mut svg, (900, 560)).into_drawing_area();
        page.fill(&WHITE)?;
        let (top, bottom) = page.titled(title, ("sans-serif", 18))?.split_vertically(300);
        panel(&top, "limit, cores", (seconds, 2.5 * peak), limits)?;
        panel(&bottom, &format!("{}, ms", slo.statistic), (seconds, 2.0 * target), latencies)?;
    }
    Ok(svg)
}

/// The run's CPU, shared out by when its requests fell due.
fn demand(record: &Record, step: Duration) -> Vec<f64> {
    let mut cores = vec![0.0; record.span.div_duration_f64(step).ceil() as usize];
    let each = record.used.div_duration_f64(step) / record.requests.len().max(1) as f64;
    for (due, _) in &record.requests {
        if let Some(cores) = cores.get_mut(due.div_duration_f64(step) as usize) {
            *cores += each;
        }
    }
    cores.truncate(record.span.div_duration_f64(step).round() as usize);
    cores
}

fn panel(
    area: &DrawingArea<SVGBackend, plotters::coord::Shift>,
    label: &str,
    (seconds, top): (f64, f64),
    lines: Vec<Line>,
) -> Result<()> {
    let mut chart = ChartBuilder::on(area)
        .margin(8)
        .x_label_area_size(32)
        .y_label_area_size(52)
        .build_cartesian_2d(0.0..seconds, 0.0..top)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.08))
        .x_desc("seconds")
        .y_desc(label)
        .draw()?;
    for (name, colour, points) in lines {
        let line = LineSeries::new(
            points.into_iter().map(|(x, y)| (x, y.min(top))),
            colour.stroke_width(if colour == COLOURS[0] { 2 } else { 1 }),
        );
        chart
            .draw_series(line)?
            .label(name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 16, y)], colour.stroke_width(2)));
    }
    Ok(chart
        .configure_series_labels()
        .position(SeriesLabelPosition::UpperLeft)
        .background_style(WHITE.mix(0.8))
        .draw()?)
}
