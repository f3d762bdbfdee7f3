<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>leasehold</groupId>
    <artifactId>leasehold-parent</artifactId>
    <version>0.4.0</version>
  </parent>
  <artifactId>leasehold-applications</artifactId>
  <description>Tests the installed starter in real applications, on the Boot that -Dboot.version names</description>

  <properties>
    <module.name>applications</module.name>
    <shedlock.version>6.10.0</shedlock.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>leasehold</groupId>
      <artifactId>leasehold-spring-boot-starter</artifactId>
      <version>${project.version}</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.springframework.boot</groupId>
      <artifactId>spring-boot-starter-actuator</artifactId>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.springframework.boot</groupId>
      <artifactId>spring-boot-starter-jdbc</artifactId>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>com.h2database</groupId>
      <artifactId>h2</artifactId>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>net.javacrumbs.shedlock</groupId>
      <artifactId>shedlock-spring</artifactId>
      <version>${shedlock.version}</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.springframework.integration</groupId>
      <artifactId>spring-integration-core</artifactId>
      <scope>test</scope>
    </dependency>
  </dependencies>
</project>
