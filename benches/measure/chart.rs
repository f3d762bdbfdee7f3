use crate::load::Rounds;

const LABELS_END: usize = 250;
const LONGEST_BAR: f64 = 420.0;
const ROW: usize = 26;

/// A title, and a bar for each median. Each panel has its own scale, from zero.
pub struct Panel<'a>(pub &'a str, pub Vec<(&'a str, Rounds)>);

pub fn draw(panels: &[Panel]) -> String {
    let (mut shapes, mut y) = (String::new(), 0);
    for Panel(title, bars) in panels {
        y += ROW + 10;
        shapes += &format!("<text x='16' y='{y}' font-weight='bold'>{title}</text>\n");
        let most = bars.iter().map(|(_, rounds)| rounds.median()).fold(0.0, f64::max);
        for (label, rounds) in bars {
            y += ROW;
            let (value, x) = (rounds.median(), LABELS_END + 8);
            let width = (value / most * LONGEST_BAR) as usize;
            let colour = if label.starts_with("Leasehold") { "#1f5fd1" } else { "#9aa4b5" };
            shapes += &format!(
                "<text x='{LABELS_END}' y='{y}' text-anchor='end'>{label}</text>\
                 <rect x='{x}' y='{}' width='{width}' height='18' fill='{colour}'/>\
                 <text x='{}' y='{y}'>{value:.0}</text>\n",
                y - 14,
                x + width + 6,
            );
        }
    }
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='740' height='{}' font-family='sans-serif' \
         font-size='13' fill='#1b2230'>\n<rect width='100%' height='100%' fill='#fff'/>\n{shapes}</svg>\n",
        y + ROW
    )
}
