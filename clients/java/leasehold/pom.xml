<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>leasehold</groupId>
    <artifactId>leasehold-parent</artifactId>
    <version>0.4.0</version>
  </parent>
  <artifactId>leasehold</artifactId>
  <description>Locks and run-once jobs from a Leasehold server</description>

  <properties>
    <module.name>leasehold</module.name>
  </properties>

  <dependencies>
    <dependency>
      <groupId>com.fasterxml.jackson.core</groupId>
      <artifactId>jackson-databind</artifactId>
    </dependency>
    <dependency>
      <groupId>org.springframework</groupId>
      <artifactId>spring-context</artifactId>
      <optional>true</optional>
    </dependency>
  </dependencies>
</project>
