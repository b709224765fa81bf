//! The rates as an SVG bar chart, one panel for each workload, each on its own scale.

use crate::name;
use crate::results::{RATE, Results, typical};

const PANEL_WIDTH: usize = 440;
const LABEL_WIDTH: usize = 195;
const LONGEST_BAR: f64 = 180.0;
const ROW_HEIGHT: usize = 18;

pub fn svg(all: &[Results]) -> String {
    let columns = all.len().min(2);
    let panel_height = ROW_HEIGHT * (all.iter().map(|results| results.servers.len()).max().unwrap_or(0) + 3);
    let (width, height) = (columns * PANEL_WIDTH, all.len().div_ceil(columns) * panel_height);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' font-family='sans-serif' \
         font-size='12' fill='#1f2937'>\n<rect width='100%' height='100%' fill='white'/>\n"
    );
    for (index, results) in all.iter().enumerate() {
        let (x, y) = (index % columns * PANEL_WIDTH, index / columns * panel_height);
        svg += &format!("<g transform='translate({x} {y})'>\n{}</g>\n", panel(results));
    }
    svg + "</svg>\n"
}

fn panel(results: &Results) -> String {
    let rates: Vec<_> = results.servers.iter().map(|(server, samples)| (server, typical(samples, RATE))).collect();
    let highest = rates.iter().map(|(_, rate)| *rate).fold(0.0, f64::max);
    let mut svg = format!(
        "<text x='{LABEL_WIDTH}' y='26'><tspan font-weight='bold'>{}</tspan>, requests a second</text>\n",
        name(&results.workload)
    );
    for (row, (server, rate)) in rates.into_iter().enumerate() {
        let length = rate / highest * LONGEST_BAR;
        svg += &format!(
            "<g transform='translate({LABEL_WIDTH} {})'><text x='-6' y='11' text-anchor='end'>{}</text>\
             <rect width='{length:.1}' height='14' fill='{}'/><text x='{:.1}' y='11'>{rate:.0}</text></g>\n",
            (row + 2) * ROW_HEIGHT,
            server.label(),
            if server.is_peer() { "#9ca3af" } else { "#2563eb" },
            length + 5.0,
        );
    }
    svg
}
