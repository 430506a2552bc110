//! The parameters of fault localization, each with its derivation. `docs/method.md` describes the model.
//!
//! A log cost is ln(latency) or −ln(rate). A residual is a measured log cost minus the expected one. Penalties, gains
//! and losses are natural logarithms of likelihood ratios.

use crate::base::units::Bytes;

// What counts as slow.

/// The smallest reported difference from peers. Healthy peers have a standard deviation of 2 to 3%, so this is three to
/// five standard deviations.
pub const MIN_EFFECT_PCT: f64 = 10.0;
/// The smallest reported latency difference. The median latency of a healthy pair varies by up to this much from one
/// connection to the next.
pub const MIN_ADDED_LATENCY_US: f64 = 0.2;
/// The rate loss at which the threshold stops following the noise. It is below 30%, so that a loss of 30% is reported
/// even when noise hides a part of it.
pub const SEVERE_LOSS_PCT: f64 = 25.0;
/// Up to this size, a rate depends on the core and the NUMA node that a process gets, and healthy runs differ by up to
/// 20%. Only a severe loss is reported there.
pub const MAX_CPU_BOUND_SIZE: Bytes = Bytes::kib(4);
/// The delay at which the threshold stops following the noise. It applies to latency, whose scatter on a busy fabric is several times that of a rate.
pub const SEVERE_DELAY_PCT: f64 = 100.0;
/// The rate loss that one measurement proves. Two runs of a pair on an idle fabric do not differ by this much.
pub const SINGLE_RUN_LOSS_PCT: f64 = 40.0;
/// The factor by which other work on a host can slow one measurement. Sharing a core halves a rate, and the rest is a
/// margin for context switches.
pub const MAX_DISTURBANCE_FACTOR: f64 = 2.2;

// Expected values.

/// The share of a link's data rate that is left for payload. Headers take 3% at an MTU of 4096 and 10% at 1024.
pub const PAYLOAD_SHARE: f64 = 0.95;
/// The same at the smallest usual MTU.
pub const MIN_PAYLOAD_SHARE: f64 = 0.9;
/// The lowest healthy share of what the link and the PCIe slot allow: 10% for headers at an MTU of 1024, and 5% for a
/// slot that only just keeps up. Between this and `SEVERE_LOSS_PCT`, a finding is information.
pub const MIN_HEALTHY_LINK_SHARE: f64 = 0.85;
/// The latency limit for small messages between ConnectX-3 or later adapters on one switch. They take 1 to 2 µs on
/// InfiniBand and 2 to 4 µs on RoCE.
pub const MAX_LATENCY_US: f64 = 6.0;
/// What each further switch adds to that limit. A cut-through switch takes 0.1 to 0.5 µs.
pub const MAX_SWITCH_LATENCY_US: f64 = 1.0;
/// The further switches that are assumed where the distance is unknown: the longest route of a three-level tree.
pub const MAX_FURTHER_SWITCHES: u8 = 4;
/// The share of the pairs that must reach a level for it to be the peer level. With half of the hosts slow, a quarter
/// of the pairs are healthy, and among four hosts one pair in six.
pub const MIN_PEER_SHARE: f64 = 1.0 / 6.0;
/// The lead that makes a smaller set of hosts the peer level. Healthy clusters have pairs that are up to 11% faster
/// than the rest.
pub const MIN_MINORITY_LEAD_PCT: f64 = 15.0;

/// The lowest healthy share of a stream's fair share, on known routes. Headers, and hosts that send and receive at once,
/// cost far less than the rest.
pub const MIN_ROUTED_FAIR_SHARE: f64 = 0.6;
/// The same on unknown routes, unless routing is adaptive. Streams that take uplinks at random leave 1/e of them idle, and get about 0.6 of that.
pub const MIN_UNROUTED_FAIR_SHARE: f64 = 0.35;
/// The same for one stream, where streams collide. If as many streams as there are uplinks cross two hashed hops, 9% of
/// them share a link with three or more others, and 1% with four or more.
pub const MIN_COLLIDING_FAIR_SHARE: f64 = 0.22;
/// The smallest reported loss of a fully loaded leaf, against its peers. One uplink of sixteen at a quarter of its rate
/// costs 4.7%, and the median stream of healthy leaves differs by about 1%.
pub const MIN_LEAF_LOSS_PCT: f64 = 4.0;
/// The smallest reported loss of one uplink, against its siblings or against what was sent into it. Adaptive routing
/// balances full uplinks to within a few percent.
pub const MIN_UPLINK_LOSS_PCT: f64 = 15.0;
/// The lowest healthy share of its limit that the receiver of an incast gets. Congestion control keeps a link over 80%
/// full, and a fabric that drops packets or spreads pauses gets far less.
pub const MIN_INCAST_SHARE: f64 = 0.5;
/// What one exchange of an incast takes besides its data: a round trip across three levels, and posting the next messages.
pub const INCAST_OVERHEAD_US: f64 = 10.0;

// Likelihood.

/// The prior probability that a row is disturbed. It is the estimate where no pair has repeats, and otherwise counts as
/// one disturbed row in 25.
pub const PRIOR_DISTURBANCE_RATE: f64 = 0.04;
/// The lower bound of an observation's outlier probability. It bounds the evidence of one pair at 11.5, which is about
/// the prior penalty of an endpoint in a cluster of 1,000, so that repeats cannot replace a second pair.
pub const MIN_OUTLIER_PROBABILITY: f64 = 1e-5;
/// How much slower than a fault's fitted effect its observations can be, as a standard deviation relative to the effect.
/// The effect is fitted to the fastest of them, and the others also vary with their partner and with queueing.
pub const SLOW_EFFECT_STD_DEV: f64 = 0.2;
/// The same for faster observations, relative to their own residual, so that a healthy one refutes the fault. Noise is
/// one-sided, so only the error of the fit counts here.
pub const FAST_EFFECT_STD_DEV: f64 = 0.05;
/// The upper bound of the loss from one observation that is faster than predicted. It is near the limit of
/// `f64::exp`, and outweighs about sixty slow pairs, so that a few healthy neighbours clear a host behind a faulty uplink.
pub const MAX_CONTRADICTION_LOSS: f64 = 700.0;

/// Imported results are erratic if more than this share of them miss the fitted model by a threshold. Disturbances
/// account for `PRIOR_DISTURBANCE_RATE`, and a single bad host leaves no such scatter among the other pairs.
pub const MAX_MISFIT_SHARE: f64 = 0.25;

// Priors.

/// −ln of the prior probability that some component of one type is faulty, which is taken as 2%. Each component also
/// pays ln(the number of components of its type).
pub const COMPONENT_PENALTY: f64 = 4.0;
/// The penalty for each fitted effect, of one component in one channel and direction. Fitting one parameter to noise
/// gains more than this in under 5% of cases (χ² with one degree of freedom).
pub const EFFECT_PENALTY: f64 = 2.0;
/// A candidate is an alternative if its log-likelihood is within this of the selected one's: a ratio of 20 to 1.
pub const AMBIGUITY_MARGIN: f64 = 3.0;
/// The smallest inferred group of slow hosts. Fewer hosts are more likely to have independent faults…
pub const MIN_GROUP_HOST_COUNT: usize = 6;
/// …and so are hosts that make up less than this share of their peers.
pub const MIN_GROUP_SHARE: f64 = 0.1;
/// For rates, the fabric is a candidate only up to this share of healthy observations. A slower class cannot refute a
/// limit above its own rate, and such a class has a quarter of the pairs if it has half of the hosts.
pub const MAX_HEALTHY_FABRIC_SHARE: f64 = 0.2;
/// The number of uplinks that is assumed where a switch's cables are unknown: half the ports of a 64-port leaf.
pub const MAX_UPLINK_COUNT: usize = 32;
/// The accepted probability that noise alone names some path in one channel. A diagnosis has two to eight channels, so
/// the total stays near 1%.
pub const FALSE_PATH_PROBABILITY: f64 = 0.005;
