//! The arithmetic that turns counts into a metric.

use std::fmt::{self, Display};

use crate::Error;

/// Deeper than any real formula, and shallow enough for the stack.
const MAX_NESTING: usize = 64;

/// Numbers, event names, `+ - * /` and brackets. A name that holds a `-` is put in double quotes.
#[derive(Clone, Debug, PartialEq)]
pub struct Formula {
    text: String,
    /// In postfix order.
    steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq)]
enum Step {
    Number(f64),
    Event(String),
    Operator(char),
}

impl Formula {
    /// Parses a formula, and puts its names in lower case.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let text = text.trim().to_ascii_lowercase();
        let mut parser = Parser { rest: &text, steps: Vec::new() };
        match parser.sum(0) {
            Ok(()) if parser.rest.is_empty() => Ok(Self { steps: parser.steps, text }),
            Ok(()) => Err(Error::BadFormula { text, reason: "expected one of + - * /" }),
            Err(reason) => Err(Error::BadFormula { text, reason }),
        }
    }

    /// The events that it needs, sorted, each once.
    pub fn events(&self) -> Vec<&str> {
        let mut events: Vec<&str> = (self.steps.iter())
            .filter_map(|step| if let Step::Event(name) = step { Some(&**name) } else { None })
            .collect();
        events.sort_unstable();
        events.dedup();
        events
    }

    /// Its value. There is none if an event has no count, or if anything is divided by zero.
    pub fn evaluate(&self, mut count: impl FnMut(&str) -> Option<f64>) -> Option<f64> {
        let mut stack = Vec::new();
        for step in &self.steps {
            let value = match step {
                Step::Number(number) => *number,
                Step::Event(name) => count(name)?,
                Step::Operator(operator) => {
                    let (right, left): (f64, f64) = (stack.pop()?, stack.pop()?);
                    match operator {
                        '+' => left + right,
                        '-' => left - right,
                        '*' => left * right,
                        _ => left / right,
                    }
                }
            };
            // Checked at each step, because 1 / (1 / 0) would pass for 0.
            stack.push(value.is_finite().then_some(value)?);
        }
        stack.pop()
    }
}

impl Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

type Parsed = Result<(), &'static str>;

struct Parser<'a> {
    rest: &'a str,
    steps: Vec<Step>,
}

impl<'a> Parser<'a> {
    fn sum(&mut self, depth: usize) -> Parsed {
        self.chain(['+', '-'], |parser| parser.chain(['*', '/'], |parser| parser.factor(depth)))
    }

    /// Operands joined by operators of one precedence, from left to right.
    fn chain(&mut self, operators: [char; 2], operand: impl Fn(&mut Self) -> Parsed) -> Parsed {
        operand(self)?;
        while let Some(operator) = operators.into_iter().find(|&operator| self.eat(operator)) {
            operand(self)?;
            self.steps.push(Step::Operator(operator));
        }
        Ok(())
    }

    fn factor(&mut self, depth: usize) -> Parsed {
        if depth > MAX_NESTING {
            return Err("it is nested too deeply");
        }
        if self.eat('(') {
            self.sum(depth + 1)?;
            return self.eat(')').then_some(()).ok_or("a bracket is not closed");
        }
        let step = if self.eat('-') {
            self.steps.push(Step::Number(0.0));
            self.factor(depth + 1)?;
            Step::Operator('-')
        } else if self.eat('"') {
            let name = self.take_while(|c| c != '"');
            self.eat('"').then(|| Step::Event(name.into())).ok_or("a quote is not closed")?
        } else {
            match self.take_while(|c| c.is_ascii_alphanumeric() || c == '_' || c == '.') {
                "" => return Err("expected a number or an event"),
                name if name.starts_with(char::is_alphabetic) => Step::Event(name.into()),
                number => Step::Number(number.parse().map_err(|_| "a number is malformed")?),
            }
        };
        self.steps.push(step);
        Ok(())
    }

    fn eat(&mut self, expected: char) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(expected).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let end = self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len());
        let taken;
        (taken, self.rest) = self.rest.split_at(end);
        taken
    }
}
