//! Inputs that are easy to get wrong, each with the result that a real cluster gives.
