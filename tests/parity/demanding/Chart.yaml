apiVersion: v2
name: demanding
description: One of each thing that public charts expect a cluster admin to be able to make
version: 1.0.0
