//! Repeated measurements, printed as a Markdown table of medians and ranges.

pub struct Table {
    title: String,
    rows: Vec<String>,
    columns: Vec<String>,
    /// Row, column, value.
    values: Vec<(usize, usize, f64)>,
}

impl Table {
    pub fn new(title: impl Into<String>) -> Self {
        Self {
            title: title.into(),
            rows: Vec::new(),
            columns: Vec::new(),
            values: Vec::new(),
        }
    }

    /// Rows and columns appear in the order of their first values.
    pub fn add(&mut self, row: &str, column: &str, value: f64) {
        let (row, column) = (
            position(&mut self.rows, row),
            position(&mut self.columns, column),
        );
        self.values.push((row, column, value));
    }

    /// A row for a peer that is not installed.
    pub fn add_missing(&mut self, row: &str) {
        position(&mut self.rows, &format!("{row} (missing)"));
    }

    pub fn print(&self) {
        println!("\n{}\n\n| | {} |", self.title, self.columns.join(" | "));
        println!("|---|{}", "--:|".repeat(self.columns.len()));
        for (row, name) in self.rows.iter().enumerate() {
            let cells: Vec<_> = (0..self.columns.len())
                .map(|column| self.cell(row, column))
                .collect();
            println!("| {name} | {} |", cells.join(" | "));
        }
    }

    fn cell(&self, row: usize, column: usize) -> String {
        let values = self
            .values
            .iter()
            .filter(|value| (value.0, value.1) == (row, column));
        let mut values: Vec<_> = values.map(|value| value.2).collect();
        values.sort_by(f64::total_cmp);
        let Some(&median) = values.get(values.len() / 2) else {
            return "–".into();
        };
        let is_count = values.iter().all(|value| value.fract() == 0.0);
        let [least, median, most] = [values[0], median, values[values.len() - 1]]
            .map(|value| rounded(value, median, is_count));
        if least == most {
            return least;
        }
        format!("{median} ({least}–{most})")
    }
}

fn position(names: &mut Vec<String>, name: &str) -> usize {
    names
        .iter()
        .position(|known| known == name)
        .unwrap_or_else(|| {
            names.push(name.into());
            names.len() - 1
        })
}

/// With the decimals that give `like` three significant digits. A count has none.
fn rounded(value: f64, like: f64, is_count: bool) -> String {
    let decimals = [100.0, 10.0, 1.0]
        .iter()
        .take_while(|&&bound| like.abs() < bound)
        .count();
    let decimals = if is_count { 0 } else { decimals };
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_cell_is_the_median_and_the_range() {
        let mut table = super::Table::new("");
        for value in [12.0, 9.96, 30.0] {
            table.add("ours", "seconds", value);
        }
        table.add("theirs", "bytes", 512.0);
        let cells = [(0, 0), (1, 1), (0, 1)].map(|(row, column)| table.cell(row, column));
        assert_eq!(cells, ["12.0 (10.0–30.0)", "512", "–"]);
    }
}
