apiVersion: v1
binaryData:
  roster.json.gz: H4sIAAAAAAAE/8ySS4vbMBDHv0r5n+V1so6dRMcuFHrogx56CT6MrVEqVpaMJGcbgr57UUK3D1ooPe1JgmEev9/MBTr4CRIQGO0SE4cIebjA0cSQYIoJAoszCRIP3mlzfEfzq8mE4EMVzzHxVCemqSIIWBrYRsgL2J0gMQevkAXizCPkBYpHS4HV6zMkHrzT5rgESsY7CEQOJw6Q+JLSHGVdM8V0x19pmi3fjX5Czr3AMfhljpCHUk4bZ1JJl1CbbdNyQ/ddy+uOmVeNbvfb9W7YD61aNRBYnEnPjf8Jo5BBgpB/QES/hJE/8e0tsDSbzxzibY7TGgKPxqmfO0F8N1oq/dV07gU0WTvQ+PjRWzOeIfFWv/fpjV+cKrk382VJh+t0FdVlSdUTDxCgeY51+fbi17B6jqoBfZ/Fb/a6YdcN99tG62ajR17vVTfsVhvWuqVGt9v/OoIXZk9AUaIPzp4hU1g4iz/ZJGv9U2XN9fCvPkmpwDFyRN/nPn8LAAD//7ttHKU0AwAA
data:
  version: "1"
kind: ConfigMap
metadata:
  labels:
    mirror.example.io/roster: mirror-apiserver
  name: mirror-apiserver-roster-0
  namespace: mirror-system
  resourceVersion: "1"
