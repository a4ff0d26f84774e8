//! One tenant at all its limits takes neither the gateway nor a neighbour down.
