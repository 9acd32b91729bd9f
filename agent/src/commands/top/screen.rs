//! Draws the listing. It is laid out for 80 by 24, and gives more room to names, trends and reasons.

use super::listing::{Listing, Order, calm};
use super::source::Row;
use crate::table::{optional, printable, width};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{self, Block, Borders, Cell, Paragraph, Table, TableState, Wrap};
use trimtab_control::{Cores, Millis, Mode, State};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const TITLES: [&str; 10] =
    ["SERVICE", "STATE", "REQ/S", "LATENCY", "TARGET", "", "USED", "LIMIT", "", "REASON"];
/// The columns that hold numbers, which are aligned right.
const NUMBERS: [usize; 5] = [2, 3, 4, 6, 7];
/// The mark, the columns of fixed width, and the gaps.
const FIXED_WIDTH: u16 = 50;

pub struct Screen {
    pub listing: Listing,
    table: TableState,
    colour: bool,
}

impl Screen {
    pub fn new(listing: Listing, colour: bool) -> Self {
        Self { listing, table: TableState::default(), colour }
    }

    pub fn draw(&mut self, frame: &mut Frame) {
        let notice = self.listing.notice.as_deref().map_or_default(printable);
        let notice_height = width(&notice).div_ceil(frame.area().width.max(1).into()).min(3);
        let detail_height = if frame.area().height < 14 { 0 } else { 5 };
        let heights = [1, notice_height as u16, 0, detail_height, 1];
        let mut heights = heights.map(Constraint::Length);
        heights[2] = Constraint::Fill(1);
        let [summary, above, list, detail, keys] = Layout::vertical(heights).areas(frame.area());
        frame.render_widget(self.summary(), summary);
        frame.render_widget(Paragraph::new(notice).wrap(Wrap { trim: true }).reversed(), above);
        self.list(frame, list);
        if let Some(row) = self.listing.rows.get(self.listing.chosen) {
            frame.render_widget(details(row, detail.width), detail);
        }
        frame.render_widget(self.keys(), keys);
    }

    fn summary(&self) -> Line<'static> {
        let rows = &self.listing.rows;
        let count = |state| rows.iter().filter(|row| row.profile.state == Some(state)).count();
        let (meeting, breaching) = (count(State::Meeting), count(State::Breaching));
        let used = Cores(rows.iter().fold(0.0, |sum, row| sum + row.used.0));
        let other = rows.len() - meeting - breaching;
        Line::raw(format!(
            "trimtab: {meeting} meeting, {breaching} breaching, {other} other; {used} in use"
        ))
        .bold()
    }

    fn keys(&self) -> Line<'static> {
        let Listing { rows, chosen, order, .. } = &self.listing;
        let order = match order {
            Order::State => "state",
            Order::Name => "name",
            Order::Cpu => "CPU",
        };
        let (place, all) = ((chosen + 1).min(rows.len()), rows.len());
        Line::raw(format!(
            "{place}/{all}  ↑↓ PgUp PgDn move  s sort (by {order})  q quit  (limit): not enforced"
        ))
    }

    fn list(&mut self, frame: &mut Frame, area: Rect) {
        let rows = &self.listing.rows;
        let longest = rows.iter().map(|row| width(&printable(&row.profile.name))).max();
        let spare = area.width.saturating_sub(FIXED_WIDTH);
        let name =
            (longest.unwrap_or(0) as u16).clamp(7, (spare.saturating_sub(12) * 5 / 6).clamp(7, 32));
        let trend = (spare.saturating_sub(name) / 2).min(12);
        let reason = Some(spare.saturating_sub(name + 2 * trend)).filter(|room| *room >= 15);
        let mut widths = vec![name, 10, 5, 7, 6, trend, 5, 7, trend];
        widths.extend(reason.map(|room| room - 1));
        let table = Table::new(rows.iter().map(|row| self.row(row, name, trend)), widths)
            .header(aligned(TITLES.map(String::from)).bold())
            .highlight_symbol(">")
            .row_highlight_style(Style::new().bold());
        self.listing.page = usize::from(area.height.saturating_sub(1)).max(1);
        self.table.select(Some(self.listing.chosen));
        frame.render_stateful_widget(table, area, &mut self.table);
    }

    fn row(&self, row: &Row, name: u16, trend: u16) -> widgets::Row<'static> {
        let (profile, target) = (&row.profile, target(row));
        let limit = row.limit.map_or("none".into(), |cores| short(cores.0));
        let cells = aligned([
            fitted(&printable(&profile.name), name.into()),
            optional(profile.state),
            count(row.requests_per_second),
            optional(row.latency.map(time)),
            optional(target.map(time)),
            sparkline(&row.latencies, target.map(|target| target.0), trend),
            short(row.used.0),
            if profile.mode == Mode::Observe { format!("({limit})") } else { limit },
            sparkline(&row.uses, row.limit.map(|cores| cores.0), trend),
            printable(&profile.reason),
        ]);
        match calm(profile.state) {
            0 if self.colour => cells.fg(Color::Red),
            1 if self.colour => cells.fg(Color::Yellow),
            _ => cells,
        }
    }
}

fn aligned(cells: [String; 10]) -> widgets::Row<'static> {
    widgets::Row::new(cells.into_iter().enumerate().map(|(column, text)| {
        let line = Line::raw(text);
        Cell::new(if NUMBERS.contains(&column) { line.right_aligned() } else { line })
    }))
}

fn details(row: &Row, room: u16) -> Paragraph<'static> {
    let (profile, trend) = (&row.profile, room.saturating_sub(40));
    let slo = profile.slo.as_deref().unwrap_or("no target");
    let title = format!(" {} ({}, {slo}) {}", profile.name, profile.mode.name(), row.others);
    let latency = sparkline(&row.latencies, target(row).map(|target| target.0), trend);
    let cpu = sparkline(&row.uses, row.limit.map(|cores| cores.0), trend);
    let peak = |values: &[Option<f64>]| values.iter().flatten().copied().reduce(f64::max);
    let lines = [
        format!(
            "{:7} {latency} peak {}",
            profile.statistic().to_string(),
            optional(peak(&row.latencies).map(Millis))
        ),
        format!("{:7} {cpu} peak {}", "CPU", optional(peak(&row.uses).map(Cores))),
        printable(&profile.reason),
    ];
    let block = Block::new().borders(Borders::TOP).title(printable(&title));
    Paragraph::new(Vec::from(lines.map(Line::raw))).wrap(Wrap { trim: false }).block(block)
}

fn target(row: &Row) -> Option<Millis> {
    row.profile.target().map(|slo| slo.target.into())
}

/// The latest values. A full bar is the bound, or the highest value if that is more.
fn sparkline(values: &[Option<f64>], bound: Option<f64>, room: u16) -> String {
    let shown = &values[values.len().saturating_sub(room.into())..];
    let top = shown.iter().flatten().copied().chain(bound).fold(1e-2, f64::max);
    let bar = |value: f64| BARS[((value / top * 7.0).round() as usize).min(7)];
    shown.iter().map(|value| value.map_or(' ', bar)).collect()
}

/// Keeps both ends of a long name, since instances differ at the end.
fn fitted(name: &str, room: usize) -> String {
    let mut kept: Vec<char> = name.chars().collect();
    while width(&String::from_iter(&kept)) > room && kept.len() > 2 {
        let middle = kept.len() / 2;
        kept.splice(middle - 1..=middle, ['…']);
    }
    String::from_iter(kept)
}

/// In at most five characters.
fn short(cores: f64) -> String {
    format!(
        "{cores:.0$}",
        [9.9995, 99.995].iter().filter(|top| cores < **top).count() + usize::from(cores < 999.95)
    )
}

fn count(rate: f64) -> String {
    if rate < 99_999.0 { format!("{rate:.0}") } else { format!("{:.0}k", rate / 1e3) }
}

/// In at most six characters.
fn time(millis: Millis) -> String {
    match millis.0 {
        ..0.0995 => format!("{:.0}us", millis.0 * 1e3),
        ..1000.0 => millis.to_string().replace(' ', ""),
        _ => format!("{:.1}s", millis.0 / 1e3),
    }
}
