//! Certificate authority, serving and client certificates for kubeveil.
