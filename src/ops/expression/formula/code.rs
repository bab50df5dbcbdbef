//! A formula as instructions for `kernels/expression/formula.cu`, and their launch.

use std::hash::{Hash, Hasher};

use super::{Check, Formula, Phase, Term, Work};
use crate::abi;
use crate::data::DType;
use crate::kernels::{self, FormulaArgs, Instruction, by_width};
use crate::launch::{Grid, Length, Lowering, ScalarArgument};

const TILE: usize = abi::FORMULA_TILE as usize;
const FIRST_TOTAL: u32 = abi::FIRST_UNIFORM + abi::FORMULA_SCALARS;
const FIRST_COMPUTED: u32 = FIRST_TOTAL + abi::FORMULA_TOTALS;

#[derive(Default)]
pub(super) struct Code {
    /// The terms whose values the launch passes.
    scalars: Vec<usize>,
    /// The port and type of each array: those that are staged, and then those that are looked up in.
    arrays: Vec<(usize, DType)>,
    staged: usize,
    totals: Vec<kernels::Total>,
    /// For each phase.
    instructions: [Vec<Instruction>; 3],
    slots: u32,
    cell_bytes: usize,
}

/// It is compiled from its formula's other fields, so it takes no part in comparing formulas.
impl PartialEq for Code {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Code {}

impl Hash for Code {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

fn pack(bytes: [u32; 4]) -> u32 {
    u32::from_le_bytes(bytes.map(|byte| byte as u8))
}

fn instruction(action: u32, [from, to]: [DType; 2], places: [u32; 4]) -> Instruction {
    Instruction { codes: pack([action, from as u32, to as u32, to.size() as u32]), places: pack(places) }
}

/// Two bits for each type's width.
fn widths(types: impl Iterator<Item = DType>) -> u32 {
    types.enumerate().map(|(index, dtype)| dtype.size().ilog2() << (2 * index)).sum()
}

impl Code {
    /// `None` if it is past any of the kernel's limits.
    pub fn of(terms: &[Term], results: &[usize], checks: &[usize]) -> Option<Self> {
        let mut code = Self { cell_bytes: size_of::<u32>(), ..Self::default() };
        let (mut places, mut last_reader) = (vec![0; terms.len()], Vec::from_iter(0..terms.len()));
        for (number, term) in terms.iter().enumerate() {
            term.work.arguments().iter().for_each(|&argument| last_reader[argument] = number);
            if let (Work::Operand(port), Phase::Each) = (term.work, term.phase) {
                places[number] = code.arrays.len() as u32;
                code.arrays.push((port, term.dtype));
            }
        }
        (code.staged, code.slots) = (code.arrays.len(), code.arrays.len() as u32);

        let (mut free_slots, mut next_uniform) = (Vec::new(), FIRST_COMPUTED);
        for (number, &Term { work, dtype, phase }) in terms.iter().enumerate() {
            let arguments = work.arguments();
            let is_dead = |&term: &usize| terms[term].phase == Phase::Each && last_reader[term] == number;
            let mut dying = Vec::from_iter(arguments.iter().copied().filter(is_dead).map(|term| places[term]));
            dying.sort_unstable();
            dying.dedup();
            free_slots.extend(dying);

            places[number] = match (work, phase) {
                (Work::Operand(_), Phase::Each) => places[number],
                (Work::Operand(_) | Work::Literal(_) | Work::Size(..), _) => {
                    code.scalars.push(number);
                    abi::FIRST_UNIFORM + code.scalars.len() as u32 - 1
                }
                (Work::Check(..), _) => 0,
                (Work::Total(..), _) => FIRST_TOTAL + code.totals.len() as u32,
                (_, Phase::Each) => free_slots.pop().unwrap_or_else(|| post_increment(&mut code.slots)),
                _ => post_increment(&mut next_uniform),
            };
            code.compute(terms, number, &places);

            let (place, types, after) = (places[number], [dtype; 2], &mut code.instructions[phase as usize]);
            let stores = (0..).zip(results).filter(|&(_, &term)| term == number);
            after.extend(stores.map(|(result, _)| instruction(abi::ACTION_STORE, types, [result, place, place, 0])));
            if let Work::Check(Check { fault, rule }, [condition, value, limit]) = work {
                let codes = pack([
                    abi::ACTION_CHECK,
                    terms[value].dtype as u32,
                    fault as u32,
                    rule.map_or(0, |rule| rule as u32),
                ]);
                let own_checks = (0..).zip(checks).filter(|&(_, &term)| term == number);
                after.extend(own_checks.map(|(check, _)| Instruction {
                    codes,
                    places: pack([check, places[condition], places[value], places[limit]]),
                }));
            } else {
                free_slots.extend(is_dead(&number).then_some(place));
            }
            if phase == Phase::Each {
                let types = arguments.iter().map(|&argument| terms[argument].dtype).chain([dtype]);
                code.cell_bytes = types.map(DType::size).fold(code.cell_bytes, usize::max);
            }
        }

        let limits = [
            (code.arrays.len(), abi::FORMULA_ARRAYS),
            (code.scalars.len(), abi::FORMULA_SCALARS),
            (results.len(), abi::FORMULA_RESULTS),
            (code.totals.len(), abi::FORMULA_TOTALS),
            (code.instructions.iter().map(Vec::len).sum(), abi::FORMULA_INSTRUCTIONS),
            (code.slots as usize, abi::FORMULA_SLOTS),
        ];
        limits.iter().all(|&(count, most)| count <= most as usize).then_some(code)
    }

    /// Adds the instruction that computes a term, unless it is given or is a check.
    fn compute(&mut self, terms: &[Term], number: usize, places: &[u32]) {
        let (Term { work, dtype, mut phase }, to) = (terms[number], places[number]);
        let types = [work.arguments().first().map_or(dtype, |&argument| terms[argument].dtype), dtype];
        let (action, places) = match work {
            Work::Literal(_) | Work::Operand(_) | Work::Size(..) | Work::Check(..) => return,
            Work::Index => (abi::ACTION_INDEX, [to; 4]),
            Work::Apply(function, [a, b, c]) => (function as u32, [to, places[a], places[b], places[c]]),
            Work::LookUp(port, [index, len]) => {
                self.arrays.push((port, dtype));
                (abi::ACTION_LOOK_UP, [to, places[index], places[len], self.arrays.len() as u32 - 1])
            }
            Work::Total(total, [a, b]) => {
                self.totals.push(kernels::Total { kind: total as u32, dtype: types[0] as u32 });
                phase = Phase::Each;
                (abi::ACTION_TOTAL, [to - FIRST_TOTAL, places[a], places[b], 0])
            }
        };
        self.instructions[phase as usize].push(instruction(action, types, places));
    }

    pub fn lower(&self, formula: &Formula, node: &mut Lowering<'_>) {
        let (inputs, extent) = (node.inputs, node.inputs.first().filter(|_| formula.has_extent));
        let (rows, elements) = extent.map_or((Length::Known(0), 0), |extent| (extent.len, extent.spec.elements()));
        let results = padded(formula.results.iter().map(|&term| {
            let len = if formula.terms[term].phase == Phase::Each { rows } else { Length::Known(1) };
            Some(node.allocate(len).values())
        }));
        let scalar = |&term: &usize| match formula.terms[term].work {
            Work::Literal(bits) => ScalarArgument::Bits(bits),
            Work::Operand(port) => inputs[port].scalar(),
            Work::Size(port, size) => size.fixed_by(&inputs[port].spec).map_or(inputs[port].len, Length::Known).into(),
            work => unreachable!("{work:?} is computed"),
        };

        let blocks = elements.div_ceil(TILE).clamp(1, abi::FORMULA_CHUNKS as usize);
        let [first, each, last] = self.instructions.each_ref().map(|instructions| instructions.len() as u32);
        let args = FormulaArgs {
            rows,
            row_len: extent.map_or(1, |extent| extent.spec.row_len() as u32),
            staged: self.staged as u32,
            scalar_count: self.scalars.len() as u32,
            total_count: self.totals.len() as u32,
            first_of_each: first,
            first_of_last: first + each,
            end: first + each + last,
            slots: self.slots,
            array_widths: widths(self.arrays.iter().map(|&(_, dtype)| dtype)),
            scalar_widths: widths(self.scalars.iter().map(|&term| formula.terms[term].dtype)),
            chunk_totals: node.scratch(self.totals.len() * blocks * size_of::<u64>()),
            finished_chunks: node.counters(self.totals.len().min(1)),
            arrays: padded(self.arrays.iter().map(|&(port, _)| Some(inputs[port].values()))),
            results,
            totals: padded(self.totals.iter().copied()),
            code: padded(self.instructions.iter().flatten().copied()),
            scalars: padded(self.scalars.iter().map(scalar)),
        };
        let threads = abi::FORMULA_THREADS;
        let shared = abi::FORMULA_UNIFORM_BYTES as usize
            + self.slots as usize * TILE * self.cell_bytes
            + self.totals.len() * threads as usize * size_of::<u64>();
        let launch =
            node.launch(by_width!(formula, self.cell_bytes), Grid::new(blocks, threads).with_shared(shared), args);
        launch.later_checks = formula.checks.len().saturating_sub(1);
    }
}

fn post_increment(counter: &mut u32) -> u32 {
    std::mem::replace(counter, *counter + 1)
}

fn padded<T: Default, const N: usize>(mut items: impl Iterator<Item = T>) -> [T; N] {
    std::array::from_fn(|_| items.next().unwrap_or_default())
}
