//! The straight line that fits some levels of the heap best.

/// A line through readings of a level, by least squares.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Line {
    /// Bytes a second.
    pub(super) slope: f64,
    /// From the first reading to the last.
    pub(super) seconds: f64,
    /// The standard deviation of the readings around it, in bytes.
    pub(super) scatter: f64,
}

impl Line {
    /// Takes nanoseconds and bytes, in time order. There is no line through fewer than two times.
    pub(super) fn fit(readings: &[(u64, i128)]) -> Option<Self> {
        let (&(start, base), &(end, _)) = (readings.first()?, readings.last()?);
        if start == end {
            return None;
        }
        let points =
            || readings.iter().map(|&(time, bytes)| ((time - start) as f64, (bytes - base) as f64));
        let count = readings.len() as f64;
        let mean_time = points().map(|(time, _)| time).sum::<f64>() / count;
        let mean_bytes = points().map(|(_, bytes)| bytes).sum::<f64>() / count;
        let centred = || points().map(|(time, bytes)| (time - mean_time, bytes - mean_bytes));
        let slope = centred().map(|(time, bytes)| time * bytes).sum::<f64>()
            / centred().map(|(time, _)| time * time).sum::<f64>();
        let squares = centred().map(|(time, bytes)| (bytes - slope * time).powi(2)).sum::<f64>();
        let seconds = (end - start) as f64 / 1e9;
        Some(Self { slope: slope * 1e9, seconds, scatter: (squares / count).sqrt() })
    }

    /// The bytes that it gains from its start to its end.
    pub(super) fn rise(self) -> f64 {
        self.slope * self.seconds
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_the_line_of_least_squares() {
        // Worked out by hand, the line is 3.5 + 1.4 x, and the squares add up to 4.2.
        let readings = [(1, 6), (2, 5), (3, 7), (4, 10)].map(|(x, y)| (x * 1_000_000_000, y));
        let line = Line::fit(&readings).unwrap();
        assert!((line.slope - 1.4).abs() < 1e-9 && (line.rise() - 4.2).abs() < 1e-9);
        assert!((line.scatter - (4.2_f64 / 4.0).sqrt()).abs() < 1e-9);
        assert_eq!(Line::fit(&readings[..1]), None);
    }
}
