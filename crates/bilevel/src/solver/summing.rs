//! The rounds of a method whose only exchange is a sum over all agents.
//!
//! Every agent gets the same sum and takes the same step, so a process works that out once. An
//! iteration is one round: a hop of the sum along the spanning tree.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Account, Certificate, Context, Oracle, OuterStep, Recursion, Triple};
use crate::network::AllReduce;
use crate::problem::ridge::Ridge;
use crate::vector::is_finite;
use crate::{Network, Result, Stack, Status};

pub(super) trait OnSums: Serialize + DeserializeOwned + Send {
    const NAME: &'static str;

    /// Takes the y to start from.
    fn begin(&mut self, y: &[f64], ridge: Option<&Ridge>);

    /// Launches the next sum.
    fn ask(&mut self, oracle: &mut Oracle<'_>, sum: &mut AllReduce) -> Result<()>;

    /// Adds what every agent can work out for itself to a sum that has come back.
    fn complete(&mut self, _sum: &mut Vec<f64>, _: Option<&Ridge>) {}

    /// Acts on it, and returns any x that it has judged.
    fn read(&mut self, sum: &[f64], ridge: Option<&Ridge>) -> Option<OuterStep>;

    /// Writes its best point for each hosted agent, and returns how good that is.
    fn write_answer(
        &self,
        x: &mut Stack,
        y: &mut Stack,
        ridge: Option<&Ridge>,
    ) -> Option<Certificate>;

    fn status(&self) -> Option<Status>;
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Stage {
    Between,
    Summing,
    /// The agents have come from another method, each with its own y.
    Averaging,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Summing<M> {
    pub(super) method: M,
    sum: AllReduce,
    stage: Stage,
    answer: Triple,
    certificate: Option<Certificate>,
    step: Option<OuterStep>,
    may_stop: bool,
    #[serde(default)]
    answered_in: Option<u64>,
}

impl<M: OnSums> Summing<M> {
    pub(super) fn new(mut method: M, mut answer: Triple, context: &Context<'_>) -> Self {
        let (mut sum, ridge) = (AllReduce::new(context.network), context.problem.ridge());
        if context.is_taking_over {
            let agents = context.network.graph().agents() as f64;
            sum.launch(0, |index, row| row.extend(answer.y.row(index).iter().map(|y| y / agents)));
        } else {
            method.begin(ridge.map_or(answer.y.row(0), |ridge| &ridge.start), ridge);
        }
        // Nothing reads this v.
        answer.v = Stack::default();
        let stage = if context.is_taking_over { Stage::Averaging } else { Stage::Between };
        let may_stop = context.tolerance != Some(0.0);
        let answered_in = (!context.is_taking_over).then_some(0);
        Self { method, sum, stage, answer, certificate: None, step: None, may_stop, answered_in }
    }
}

impl<M: OnSums> Recursion for Summing<M> {
    fn step(&mut self, oracle: &mut Oracle<'_>, network: &mut Network) -> Result<()> {
        let Self { method, sum, stage, answer, .. } = self;
        if *stage == Stage::Between && method.status().is_none() && !network.has_fault() {
            method.ask(oracle, sum)?;
            *stage = Stage::Summing;
        }
        network.differences([], [], sum)?;
        let Some(result) = sum.result_mut().filter(|_| *stage != Stage::Between) else {
            return Ok(());
        };
        let ridge = oracle.problem.ridge();
        if *stage == Stage::Summing {
            method.complete(result, ridge);
        }
        if !is_finite(result) {
            network.inspect_result(sum);
        } else if *stage == Stage::Averaging {
            method.begin(result, ridge);
        } else {
            let step = method.read(result, ridge);
            self.step =
                step.map(|step| OuterStep { round: network.rounds(), ..step }).or(self.step);
            self.certificate = method.write_answer(&mut answer.x, &mut answer.y, ridge);
            self.answered_in = Some(network.rounds());
        }
        sum.clear();
        *stage = Stage::Between;
        Ok(())
    }

    fn iterate(&self) -> &Triple {
        &self.answer
    }

    fn answered_in(&self) -> Option<u64> {
        self.answered_in
    }

    fn status(&self) -> Option<Status> {
        self.method.status().filter(|_| self.may_stop)
    }

    fn account(&self) -> Option<Account> {
        Some(Account { method: M::NAME, step: self.step, certificate: self.certificate })
    }
}
