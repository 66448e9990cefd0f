//! Lays the members out from left to right, in the order in which they are applied.

use crate::model::{MemberPlan, Plan};
use crate::render::Order;
use crate::render::report::Row;

// In pixels. A character is 0.6 of the 13-pixel monospaced font, rounded up.
const CHARACTER: usize = 8;
const PADDING: usize = 14;
const HEIGHT: usize = 48;
const COLUMN_GAP: usize = 56;
const ROW_GAP: usize = 14;
const MARGIN: usize = 3;

/// The picture of a plan's members and the edges between them.
pub struct Diagram {
    pub width: usize,
    pub height: usize,
    /// One for each member.
    pub nodes: Vec<DiagramNode>,
    /// SVG paths.
    pub edges: Vec<String>,
}

/// One member's box in a [`Diagram`].
pub struct DiagramNode {
    /// The index of its row, since those are in another order.
    pub row: usize,
    pub x: usize,
    pub y: usize,
    pub width: usize,
}

impl Diagram {
    /// Lays out a plan, whose `rows` these are. Returns `None` where no member waits for another.
    pub fn new(plan: &Plan, rows: &[Row]) -> Option<Self> {
        let order = Order::new(plan);
        let tallest = order.steps.iter().map(Vec::len).max().filter(|_| !order.edges.is_empty())?;
        let place = |member: &MemberPlan| {
            rows.iter().position(|row| row.name.plain() == member.name.as_str())
        };
        let nodes = plan
            .members
            .iter()
            .map(|member| place(member).map(|at| DiagramNode::new(at, &rows[at])));
        let mut nodes: Vec<_> = nodes.collect::<Option<_>>()?;
        let mut x = MARGIN;
        for mut step in order.steps {
            // Each goes near the members that it waits for, so that fewer lines cross.
            step.sort_by_cached_key(|at| {
                let before = order.edges.iter().filter(|(_, to)| to == at);
                let heights: Vec<_> = before.map(|(from, _)| nodes[*from].y).collect();
                heights.iter().sum::<usize>().checked_div(heights.len())
            });
            let width = step.iter().map(|&at| nodes[at].width).max().unwrap_or_default();
            let top = MARGIN + (tallest - step.len()) * (HEIGHT + ROW_GAP) / 2;
            for (row, at) in step.into_iter().enumerate() {
                let node = &mut nodes[at];
                (node.x, node.y, node.width) = (x, top + row * (HEIGHT + ROW_GAP), width);
            }
            x += width + COLUMN_GAP;
        }
        Some(Self {
            width: x - COLUMN_GAP + MARGIN,
            height: tallest * (HEIGHT + ROW_GAP) - ROW_GAP + 2 * MARGIN,
            edges: order.edges.iter().map(|&(from, to)| curve(&nodes[from], &nodes[to])).collect(),
            nodes,
        })
    }
}

impl DiagramNode {
    fn new(at: usize, row: &Row) -> Self {
        let [name, status] = [&row.name, &row.short_status].map(|it| it.plain().chars().count());
        Self { row: at, x: 0, y: 0, width: name.max(status) * CHARACTER + 2 * PADDING }
    }
}

fn curve(from: &DiagramNode, to: &DiagramNode) -> String {
    let (x1, y1, x2, y2) = (from.x + from.width, from.y + HEIGHT / 2, to.x, to.y + HEIGHT / 2);
    let middle = x2 - COLUMN_GAP / 2;
    format!("M{x1} {y1}H{}C{middle} {y1} {middle} {y2} {x2} {y2}", x2 - COLUMN_GAP)
}
