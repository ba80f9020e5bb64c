//! Draws speed against cost, on logarithmic axes, with a small dot for each file around each mean.
//!
//! The background is transparent, and the colours are mid-tones that read on white and on black.

use crate::report::{Report, Score, mean};
use regdefs_tests::corpus::Contender;

const INK: &str = "#7a828c";
const COLOURS: [&str; 5] = [INK, "#b0722a", "#1f9a6c", "#3b82e6", "#c257c9"];
const WIDTH: f64 = 720.0;
const HEIGHT: f64 = 440.0;
const LEFT: f64 = 64.0;
const RIGHT: f64 = WIDTH - 16.0;
const TOP: f64 = 36.0;
const BOTTOM: f64 = HEIGHT - 52.0;

/// Maps the powers of two from `low` to `high` evenly onto the pixels from `from` to `to`.
struct Axis {
    low: f64,
    high: f64,
    from: f64,
    to: f64,
}

impl Axis {
    fn around(values: impl Iterator<Item = f64> + Clone, from: f64, to: f64) -> Axis {
        let powers = values.map(f64::log2).filter(|power| power.is_finite());
        Axis {
            low: powers.clone().fold(0.0, f64::min) - 0.4,
            high: powers.fold(0.0, f64::max) + 0.4,
            from,
            to,
        }
    }

    fn pixel(&self, value: f64) -> f64 {
        (self.from + (self.to - self.from) * (value.log2() - self.low) / (self.high - self.low)).round()
    }

    fn ticks(&self) -> impl Iterator<Item = (f64, f64)> {
        let values = (self.low.ceil() as i32..=self.high.floor() as i32).map(|power| 2f64.powi(power));
        values.map(|value| (value, self.pixel(value)))
    }
}

pub fn draw(contenders: &[Contender], report: &Report) -> String {
    let scores: Vec<Vec<Score>> = (0..contenders.len()).map(|who| report.ratios(who)).collect();
    let across = Axis::around(scores.iter().flatten().map(|score| score.speed), LEFT, RIGHT);
    let up = Axis::around(scores.iter().flatten().map(|score| score.cost), BOTTOM, TOP);
    let text =
        |x: f64, y: f64, style: &str, words: &str| format!("<text x='{x}' y='{y}' {style}>{words}</text>");
    let grid = |path: String| format!("<path d='{path}' stroke='{INK}' opacity='.25'/>");

    let mut svg = vec![
        format!("<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' viewBox='0 0 {WIDTH} {HEIGHT}'"),
        format!(" font-family='sans-serif' font-size='14' text-anchor='middle' fill='{INK}'>"),
        "<title>Speed and cost of register allocators, as multiples of Ion's</title>".into(),
        text(WIDTH / 2.0, 20.0, "", "Large dots: geometric means. Small dots: corpus files."),
        text((LEFT + RIGHT) / 2.0, HEIGHT - 10.0, "", "allocation speed against Ion (right is better)"),
        text(-(TOP + BOTTOM) / 2.0, 16.0, "transform='rotate(-90)'", "cost against Ion (lower is better)"),
    ];
    for (value, x) in across.ticks() {
        svg.extend([grid(format!("M{x} {TOP}V{BOTTOM}")), text(x, BOTTOM + 18.0, "", &format!("{value}×"))]);
    }
    for (value, y) in up.ticks() {
        let label = text(LEFT - 6.0, y + 5.0, "text-anchor='end'", &value.to_string());
        svg.extend([grid(format!("M{LEFT} {y}H{RIGHT}")), label]);
    }
    for (row, ((contender, scores), colour)) in contenders.iter().zip(&scores).zip(COLOURS).enumerate() {
        let plot = |score: &Score, style: &str| {
            let x = across.pixel(score.speed);
            let y = up.pixel(score.cost);
            format!("<circle cx='{x}' cy='{y}' fill='{colour}' {style}/>")
        };
        let mean = mean(scores);
        svg.extend(scores.iter().map(|score| plot(score, "r='2.5' opacity='.5'")));
        svg.push(plot(&mean, "r='8'"));

        // No allocator is both slow and costly, so the key fits in the top left corner.
        let y = TOP + 18.0 + 22.0 * row as f64;
        let owner = if contender.is_peer() { "regalloc2" } else { "regdefs" };
        let key = format!("{owner} {}: {:.1}×, cost {:.2}", contender.name(), mean.speed, mean.cost);
        let style = format!("text-anchor='start' font-weight='bold' fill='{colour}'");
        svg.push(text(LEFT + 8.0, y, &style, &key));
    }
    svg.join("\n") + "\n</svg>\n"
}
