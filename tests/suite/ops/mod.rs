//! Each op against the model, and against cases worked by hand.

mod array;
mod dense;
mod expression;
mod generate;
mod limits;
mod sparse;
