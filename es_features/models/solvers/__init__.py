"""The paper's models: any mix of L1 and L2 penalties, solved to a proven accuracy."""
