- insert:
    - id: dsh-rebound-bridge
      name: dsh-rebound-bridge
