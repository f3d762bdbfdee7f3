apiVersion: v2
name: leasehold
description: A lock service, in front of a Redis that you provide
type: application
version: 0.4.0
appVersion: 0.4.0
kubeVersion: ">=1.25.0-0"
