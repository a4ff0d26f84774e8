//! What both programs do as processes.
